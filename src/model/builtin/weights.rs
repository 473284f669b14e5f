//! A checkpoint's weights in few bits. They are rounded once, and the result is kept in a file.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use candle_core::quantized::{GgmlDType, QTensor, gguf_file};
use candle_core::{DType, Device, Tensor};
use serde::Deserialize;

use super::hub::weight_files;
use super::{progress_bar, write_whole};
use crate::ids::digest;

/// A checkpoint with fewer weights than this loses too much in four bits, and gets eight.
const LARGE_MODEL: usize = 1_000_000_000;
const MAX_HEADER_BYTES: u64 = 100 << 20;

pub struct Weights {
    tensors: HashMap<String, Arc<QTensor>>,
    /// Changes whenever the checkpoint's files do.
    pub id: String,
}

#[derive(Deserialize)]
struct TensorEntry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

/// One safetensors file, with its header read.
struct WeightsFile {
    file: File,
    data_start: u64,
    entries: BTreeMap<String, TensorEntry>,
}

impl Weights {
    /// Reads the checkpoint in `folder`, or else the rounded copy of it in `cache`.
    pub fn load(folder: &Path, cache: &Path) -> Result<Self> {
        let mut marks = Vec::new();
        for name in weight_files(folder)? {
            let path = folder.join(&name).canonicalize().context(name)?;
            let file = path.metadata()?;
            marks.push(format!("{path:?} {} {:?}", file.len(), file.modified()?));
        }
        let id = digest(marks)[..16].to_owned();
        let kept = cache.join(format!("{id}.gguf"));
        if let Ok(tensors) = read_kept(&kept) {
            return Ok(Self { tensors, id });
        }
        let tensors = round_all(folder)?;
        let listed = Vec::from_iter(tensors.iter().map(|(name, own)| (name.as_str(), &**own)));
        write_whole(&kept, |file| {
            let mut file = BufWriter::new(file);
            gguf_file::write(&mut file, &[], &listed)?;
            Ok(file.flush()?)
        });
        Ok(Self { tensors, id })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// A tensor, which must have this shape.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Arc<QTensor>> {
        let tensor = self
            .tensors
            .get(name)
            .with_context(|| format!("it has no tensor {name}"))?;
        ensure!(
            tensor.shape().dims() == shape,
            "{name} does not fit config.json"
        );
        Ok(tensor.clone())
    }

    /// A tensor of one dimension, as floats.
    pub fn vector(&self, name: &str, length: usize) -> Result<Tensor> {
        Ok(self.get(name, &[length])?.dequantize(&Device::Cpu)?)
    }
}

fn read_kept(path: &Path) -> Result<HashMap<String, Arc<QTensor>>> {
    let mut file = BufReader::new(File::open(path)?);
    let content = gguf_file::Content::read(&mut file)?;
    let mut tensors = HashMap::new();
    for name in content.tensor_infos.keys() {
        let tensor = content.tensor(&mut file, name, &Device::Cpu)?;
        tensors.insert(name.clone(), Arc::new(tensor));
    }
    Ok(tensors)
}

/// Holds one tensor at a time in its full size.
fn round_all(folder: &Path) -> Result<HashMap<String, Arc<QTensor>>> {
    let mut shards = Vec::new();
    for name in weight_files(folder)? {
        shards.push(WeightsFile::open(&folder.join(&name)).context(name)?);
    }
    let entries = shards.iter().flat_map(|shard| shard.entries.values());
    let weight_count: usize = entries.map(TensorEntry::weight_count).sum();
    let bar = progress_bar("Making the model smaller. This happens once.", weight_count);
    let mut tensors = HashMap::new();
    for shard in &shards {
        for (name, entry) in &shard.entries {
            let tensor = shard.read(entry).with_context(|| name.clone())?;
            let form = form_of(name, &entry.shape, weight_count);
            tensors.insert(name.clone(), Arc::new(QTensor::quantize(&tensor, form)?));
            bar.inc(entry.weight_count() as u64);
        }
    }
    bar.finish_and_clear();
    Ok(tensors)
}

/// Each form rounds a row's weights in blocks of its own size, which must fill the row.
fn form_of(name: &str, shape: &[usize], weight_count: usize) -> GgmlDType {
    let is_of_tokens = name.contains("embed_tokens") || name.contains("lm_head");
    let smallest = match weight_count {
        ..LARGE_MODEL => GgmlDType::Q8_0,
        _ if is_of_tokens => GgmlDType::Q6K,
        _ => GgmlDType::Q4K,
    };
    let fills_a_row = |form: &GgmlDType| matches!(shape, [_, row] if row % form.block_size() == 0);
    let form = [smallest, GgmlDType::Q8_0].into_iter().find(fills_a_row);
    form.unwrap_or(GgmlDType::F32)
}

impl WeightsFile {
    fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(length <= MAX_HEADER_BYTES, "it is no safetensors file");
        let header = BufReader::new((&file).take(length));
        let mut header: serde_json::Map<_, _> = serde_json::from_reader(header)?;
        header.remove("__metadata__");
        Ok(Self {
            entries: serde_json::from_value(header.into())?,
            data_start: 8 + length,
            file,
        })
    }

    fn read(&self, entry: &TensorEntry) -> Result<Tensor> {
        let dtype = match entry.dtype.as_str() {
            "F32" => DType::F32,
            "F16" => DType::F16,
            "BF16" => DType::BF16,
            other => bail!("its weights are {other}, and only F32, F16 and BF16 can be loaded"),
        };
        let [start, end] = entry.data_offsets;
        let mut bytes = Vec::new();
        (&self.file).seek(SeekFrom::Start(self.data_start.saturating_add(start)))?;
        (&self.file)
            .take(end.saturating_sub(start))
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() == entry.weight_count() * dtype.size_in_bytes(),
            "the file is cut short"
        );
        Ok(Tensor::from_raw_buffer(
            &bytes,
            dtype,
            &entry.shape,
            &Device::Cpu,
        )?)
    }
}

impl TensorEntry {
    fn weight_count(&self) -> usize {
        self.shape.iter().product()
    }
}
