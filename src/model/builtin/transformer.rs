//! The decoder that Llama and Qwen2 share. They differ only in whether attention has biases.
//!
//! `candle-transformers` has both, but builds a hundred other models with them, and cannot keep
//! the start of its cache from one prompt to the next.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::RmsNorm;
use serde::Deserialize;

use super::weights::Weights;
use crate::config::read_text;

/// A cache grows by room for this many tokens at a time.
const CACHE_STEP: usize = 128;

/// The shape of a model, from its `config.json`.
#[derive(Deserialize)]
pub struct Dimensions {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    rope_theta: Option<f32>,
    #[serde(alias = "rope_parameters")]
    rope_scaling: Option<Rope>,
}

/// How a model stretches its rotary position embedding for long texts.
#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

/// A Llama or Qwen2 model, and the tokens that it has read so far.
pub struct Transformer {
    embedding: Arc<QTensor>,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Projection,
    frequencies: Tensor,
    context_length: usize,
    /// How many tokens the cache holds.
    position: usize,
}

/// One block of attention and feed-forward weights, with its cache of keys and values.
struct Layer {
    attention_norm: RmsNorm,
    query: Projection,
    key: Projection,
    value: Projection,
    output: Projection,
    mlp_norm: RmsNorm,
    gate: Projection,
    up: Projection,
    down: Projection,
    head_size: usize,
    keys: AttentionCache,
    values: AttentionCache,
}

/// A matrix of rounded weights, and any bias.
struct Projection {
    matrix: QMatMul,
    bias: Option<Tensor>,
}

/// One layer's keys or values for the tokens so far, shaped (heads, room for tokens, head size).
#[derive(Default)]
struct AttentionCache(Option<Tensor>);

/// The positions of the tokens being read, in the forms that attention needs.
struct Places {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    /// Hides from each token those that follow it. A lone token needs none.
    mask: Option<Tensor>,
}

impl Transformer {
    pub fn new(shape: &Dimensions, weights: &Weights) -> Result<Self> {
        let of_tokens = [shape.vocab_size, shape.hidden_size];
        let head = if weights.has("lm_head.weight") {
            "lm_head"
        } else {
            "model.embed_tokens"
        };
        let layers = (0..shape.num_hidden_layers).map(|at| Layer::new(shape, weights, at));
        let frequencies = shape.frequencies();
        Ok(Self {
            embedding: weights.get("model.embed_tokens.weight", &of_tokens)?,
            layers: layers.collect::<Result<_>>()?,
            norm: shape.norm(weights, "model.norm")?,
            head: Projection::new(weights, head, of_tokens)?,
            frequencies: Tensor::from_slice(&frequencies, (1, frequencies.len()), &Device::Cpu)?,
            context_length: shape.max_position_embeddings,
            position: 0,
        })
    }

    /// How many tokens it can hold in all.
    pub fn context_length(&self) -> usize {
        self.context_length
    }

    /// Forgets all but the first `tokens` tokens.
    pub fn keep(&mut self, tokens: usize) {
        self.position = self.position.min(tokens);
    }

    /// Reads more tokens, and returns for each token of its vocabulary the chance that it comes
    /// next.
    pub fn read(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let places = self.places_of(tokens.len())?;
        let mut hidden = self
            .embedding
            .embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &mut self.layers {
            hidden = (&hidden + layer.attend(&hidden, &places)?)?;
            hidden = (&hidden + layer.feed_forward(&hidden)?)?;
        }
        self.position += tokens.len();
        let last = hidden.narrow(0, tokens.len() - 1, 1)?.contiguous()?;
        let scores = self.head.apply(&self.norm.forward(&last)?)?;
        Ok(candle_nn::ops::softmax_last_dim(&scores)?
            .squeeze(0)?
            .to_vec1()?)
    }

    /// The cached keys and values of the tokens so far, as 16-bit floats.
    pub fn memory(&self) -> Result<HashMap<String, Tensor>> {
        let caches = self
            .layers
            .iter()
            .flat_map(|layer| [&layer.keys, &layer.values]);
        let mut memory = HashMap::new();
        for (at, cache) in caches.enumerate() {
            let filled = cache.first(self.position)?;
            memory.insert(at.to_string(), filled.to_dtype(DType::F16)?);
        }
        Ok(memory)
    }

    /// Replaces the cache with one that [`Self::memory`] gave.
    pub fn recall(&mut self, mut memory: HashMap<String, Tensor>) -> Result<()> {
        self.position = 0;
        let caches = self
            .layers
            .iter_mut()
            .flat_map(|layer| [&mut layer.keys, &mut layer.values]);
        let mut tokens = 0;
        for (at, cache) in caches.enumerate() {
            let filled = memory
                .remove(&at.to_string())
                .context("a layer is missing")?;
            tokens = filled.dim(1)?;
            cache.write(0, &filled.to_dtype(DType::F32)?)?;
        }
        self.position = tokens;
        Ok(())
    }

    fn places_of(&self, tokens: usize) -> Result<Places> {
        let start = self.position;
        let end = start + tokens;
        let positions = |from: usize| Tensor::arange(from as f32, end as f32, &Device::Cpu);
        let own = positions(start)?.unsqueeze(1)?;
        let angles = own.matmul(&self.frequencies)?;
        let mut mask = None;
        if tokens > 1 {
            let is_later = positions(0)?.unsqueeze(0)?.broadcast_gt(&own)?;
            mask = Some((is_later.to_dtype(DType::F32)? * -1e30)?);
        }
        Ok(Places {
            start,
            cos: angles.cos()?,
            sin: angles.sin()?,
            mask,
        })
    }
}

impl Layer {
    fn new(shape: &Dimensions, weights: &Weights, at: usize) -> Result<Self> {
        let name = |part: &str| format!("model.layers.{at}.{part}");
        let projection =
            |part, outputs, inputs| Projection::new(weights, &name(part), [outputs, inputs]);
        let hidden = shape.hidden_size;
        let inner = shape.intermediate_size;
        let head_size = shape.head_size();
        let queries = shape.num_attention_heads * head_size;
        let keys = shape
            .num_key_value_heads
            .unwrap_or(shape.num_attention_heads)
            * head_size;
        Ok(Self {
            attention_norm: shape.norm(weights, &name("input_layernorm"))?,
            query: projection("self_attn.q_proj", queries, hidden)?,
            key: projection("self_attn.k_proj", keys, hidden)?,
            value: projection("self_attn.v_proj", keys, hidden)?,
            output: projection("self_attn.o_proj", hidden, queries)?,
            mlp_norm: shape.norm(weights, &name("post_attention_layernorm"))?,
            gate: projection("mlp.gate_proj", inner, hidden)?,
            up: projection("mlp.up_proj", inner, hidden)?,
            down: projection("mlp.down_proj", hidden, inner)?,
            head_size,
            keys: AttentionCache::default(),
            values: AttentionCache::default(),
        })
    }

    fn attend(&mut self, hidden: &Tensor, places: &Places) -> Result<Tensor> {
        let normed = self.attention_norm.forward(hidden)?;
        let tokens = hidden.dim(0)?;
        let seen = places.start + tokens;
        let size = self.head_size;
        let heads = |projection: &Projection| -> Result<Tensor> {
            let by_token = projection.apply(&normed)?.reshape((tokens, (), size))?;
            Ok(by_token.transpose(0, 1)?.contiguous()?)
        };
        let rotated = |heads: Tensor| {
            candle_nn::rotary_emb::rope(&heads.unsqueeze(0)?, &places.cos, &places.sin)?.squeeze(0)
        };
        let queries = (rotated(heads(&self.query)?)? / (size as f64).sqrt())?;
        self.keys
            .write(places.start, &rotated(heads(&self.key)?)?)?;
        self.values.write(places.start, &heads(&self.value)?)?;
        let keys = self.keys.first(seen)?;

        // The query heads that share one key head are stacked, so that keys need no copying.
        let groups = keys.dim(0)?;
        let mut scores = queries.reshape((groups, (), size))?.matmul(&keys.t()?)?;
        if let Some(mask) = &places.mask {
            scores = scores.reshape(((), tokens, seen))?.broadcast_add(mask)?;
        }
        let weights = candle_nn::ops::softmax_last_dim(&scores)?.reshape((groups, (), seen))?;
        let mixed = weights.matmul(&self.values.first(seen)?)?;
        let by_token = mixed.reshape(((), tokens, size))?.transpose(0, 1)?;
        self.output.apply(&by_token.reshape((tokens, ()))?)
    }

    fn feed_forward(&self, hidden: &Tensor) -> Result<Tensor> {
        let normed = self.mlp_norm.forward(hidden)?;
        let gated = (self.gate.apply(&normed)?.silu()? * self.up.apply(&normed)?)?;
        self.down.apply(&gated)
    }
}

impl Projection {
    fn new(weights: &Weights, name: &str, shape: [usize; 2]) -> Result<Self> {
        let bias = format!("{name}.bias");
        Ok(Self {
            matrix: QMatMul::from_arc(weights.get(&format!("{name}.weight"), &shape)?)?,
            bias: weights
                .has(&bias)
                .then(|| weights.vector(&bias, shape[0]))
                .transpose()?,
        })
    }

    fn apply(&self, input: &Tensor) -> Result<Tensor> {
        let product = self.matrix.forward(input)?;
        Ok(match &self.bias {
            Some(bias) => product.broadcast_add(bias)?,
            None => product,
        })
    }
}

impl AttentionCache {
    /// Puts `new` in the places from `start` on.
    fn write(&mut self, start: usize, new: &Tensor) -> Result<()> {
        let (heads, tokens, size) = new.dims3()?;
        let room = self.0.as_ref().map_or(Ok(0), |cache| cache.dim(1))?;
        if start + tokens > room {
            let room = (start + tokens).next_multiple_of(CACHE_STEP);
            let larger = Tensor::zeros((heads, room, size), DType::F32, &Device::Cpu)?;
            if let Some(old) = &self.0 {
                larger.slice_set(old, 1, 0)?;
            }
            self.0 = Some(larger);
        }
        let cache = self.0.as_ref().context("no token is being read")?;
        Ok(cache.slice_set(new, 1, start)?)
    }

    fn first(&self, tokens: usize) -> Result<Tensor> {
        let cache = self.0.as_ref().context("no token has been read")?;
        Ok(cache.narrow(1, 0, tokens)?)
    }
}

impl Dimensions {
    pub fn read(folder: &Path) -> Result<Self> {
        let config = read_text(&folder.join("config.json"))?;
        let fields: serde_json::Value = serde_json::from_str(&config).context("config.json")?;
        let kind = &fields["model_type"];
        ensure!(
            kind == "llama" || kind == "qwen2",
            "its model_type is {kind}, and only \"llama\" and \"qwen2\" can be loaded"
        );
        serde_json::from_value(fields).context("config.json")
    }

    fn norm(&self, weights: &Weights, name: &str) -> Result<RmsNorm> {
        let scales = weights.vector(&format!("{name}.weight"), self.hidden_size)?;
        Ok(RmsNorm::new(scales, self.rms_norm_eps))
    }

    fn head_size(&self) -> usize {
        self.head_dim
            .unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    /// The rotary frequencies, with Llama 3's slowing of the long waves where the checkpoint asks
    /// for it.
    fn frequencies(&self) -> Vec<f32> {
        let theta = self
            .rope_theta
            .or(self.rope_scaling.as_ref().and_then(|rope| rope.rope_theta))
            .unwrap_or(10_000.0);
        let scale = |frequency: f32| {
            let rope = self.rope_scaling.as_ref()?;
            let turns = rope.original_max_position_embeddings? * frequency / std::f32::consts::TAU;
            let kept = ((turns - rope.low_freq_factor?)
                / (rope.high_freq_factor? - rope.low_freq_factor?))
                .clamp(0.0, 1.0);
            Some(frequency * (kept + (1.0 - kept) / rope.factor?))
        };
        let plain = (0..self.head_size())
            .step_by(2)
            .map(|at| theta.powf(-(at as f32) / self.head_size() as f32));
        plain
            .map(|frequency| scale(frequency).unwrap_or(frequency))
            .collect()
    }
}
