"""Prints the requests that LangChain's plain SQL prompt makes for a question set.

The lines have the form of `countersign eval --record`. Once their replies are filled in,
`countersign eval --replay` scores them in the same way as Countersign's own.
"""

import argparse
import json
from functools import cache
from pathlib import Path

from langchain_classic.chains.sql_database.prompt import PROMPT
from langchain_community.utilities import SQLDatabase

# The figures of LangChain's tutorial.
TOP_K = 10
SAMPLE_ROWS = 3


@cache
def describe(url: str) -> tuple[str, str]:
    """A database's dialect, and its tables with their sample rows."""
    database = SQLDatabase.from_uri(url, sample_rows_in_table_info=SAMPLE_ROWS)
    return database.dialect, database.get_table_info()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="the file that `countersign eval` is given")
    parser.add_argument("url", help="a SQLAlchemy URL, with {db} for each question's database")
    arguments = parser.parse_args()
    for line in arguments.questions.read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        question = case["question"]
        if (case.get("evidence") or "").strip():
            question += f"\nHint: {case['evidence']}"
        question = question.strip()
        dialect, tables = describe(arguments.url.format(db=case["db"]))
        prompt = PROMPT.format(dialect=dialect, top_k=TOP_K, table_info=tables, input=question)
        request = {
            "about": f"{case['db']}: {question}",
            "call": 1,
            "system": "",
            "messages": [{"role": "user", "content": prompt}],
            "reply": None,
        }
        print(json.dumps(request))


if __name__ == "__main__":
    main()
