"""Times a llama.cpp or Ollama server on the requests that `countersign eval --record` has written.

Usage: llama_replay.py RECORDING URL MODEL, where URL is like http://127.0.0.1:8080
"""

import json
import statistics
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any


def complete(url: str, model: str, call: dict[str, Any]) -> tuple[float, int]:
    """Returns the seconds that one call took, and the tokens of its reply."""
    messages = [{"role": "system", "content": call["system"]}, *call["messages"]]
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 160}
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    started = time.monotonic()
    with urllib.request.urlopen(request) as response:
        tokens = json.load(response)["usage"]["completion_tokens"]
    return time.monotonic() - started, tokens


def main() -> None:
    recording, url, model = sys.argv[1:]
    calls = [json.loads(line) for line in Path(recording).read_text().splitlines()]
    results = [complete(url, model, call) for call in calls]
    seconds = [took for took, _ in results]
    print(f"first question: {seconds[0]:.1f} s")
    print(f"median: {statistics.median(seconds):.2f} s")
    print(f"all {len(calls)}: {sum(seconds):.0f} s, {sum(tokens for _, tokens in results)} tokens out")


if __name__ == "__main__":
    main()
