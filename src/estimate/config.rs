//! What a Hugging Face `config.json` says: the model, and the types that its weights are stored in.

use serde_json::Value;

use super::family::Family;
use super::shape::{Layout, Shape};
use super::vision::Multimodal;
use crate::text::{FieldError, printable};
use crate::training::WeightType;

/// Names from a config are cut to this in a sentence.
const MAX_NAME_CHARS: usize = 40;

#[derive(Clone, Debug)]
pub struct Config {
    /// The architecture, or a sentence on why it is not counted.
    pub architecture: Result<Architecture, String>,
    pub is_16_bit: bool,
    pub quantisation: Option<Quantisation>,
}

#[derive(Clone, Debug)]
pub struct Architecture {
    pub name: String,
    pub shape: Shape,
    pub vision: Option<(Multimodal, Shape)>,
}

#[derive(Clone, Debug)]
pub struct Quantisation {
    pub method: String,
    /// None where it has neither 8 bits nor 4.
    pub weights: Option<WeightType>,
}

enum Unread {
    /// A count of parameters can stand in for it.
    Unknown(String),
    Broken(String),
}

impl Config {
    pub fn read(text: &str) -> Result<Self, FieldError> {
        let error = |message: String| FieldError::new("config", message);
        let whole: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| error(format!("This is not JSON: {cause}. Give the whole config.json.")))?;
        if !whole.is_object() {
            return Err(error("This is no JSON object. Give the whole config.json.".to_owned()));
        }
        let architecture = match Architecture::read(&whole) {
            Ok(architecture) => Ok(architecture),
            Err(Unread::Unknown(reason)) => Err(reason),
            Err(Unread::Broken(message)) => return Err(error(message)),
        };
        let get = |key| [&whole[key], &whole["text_config"][key]].into_iter().find(|value| !value.is_null());
        let dtype = get("dtype").or(get("torch_dtype")).and_then(Value::as_str);
        Ok(Self {
            architecture,
            is_16_bit: dtype.is_some_and(|name| name.ends_with("float16")),
            quantisation: get("quantization_config").map(Quantisation::read),
        })
    }
}

impl Architecture {
    fn read(whole: &Value) -> Result<Self, Unread> {
        let name = whole["model_type"].as_str();
        let name = name.ok_or_else(|| Unread::Unknown("The config has no model_type.".to_owned()))?;
        let Some(multimodal) = Multimodal::named(name) else {
            return Ok(Self { name: name.to_owned(), shape: read_part(whole, name, false)?, vision: None });
        };
        let [text_family, vision_family] = multimodal.default_families();
        let mut shape = read_part(&whole["text_config"], text_family, false)?;
        shape.tie_word_embeddings =
            multimodal.is_tied(whole["tie_word_embeddings"].as_bool(), shape.tie_word_embeddings);
        let tower = whole.get("vision_config").filter(|tower| !tower.is_null()).cloned();
        let tower = read_part(&tower.unwrap_or(multimodal.default_tower()), vision_family, true)?
            .completed()
            .map_err(|_| Unread::Broken("The sizes in its vision_config do not agree.".to_owned()))?;
        Ok(Self { name: name.to_owned(), shape, vision: Some((multimodal, tower)) })
    }
}

fn read_part(keys: &Value, default_family: &str, is_vision: bool) -> Result<Shape, Unread> {
    let name = keys["model_type"].as_str().unwrap_or(default_family);
    let unknown =
        || Unread::Unknown(format!("vramscope does not count the architecture \"{}\".", shown(name)));
    let shape = Family::named(name).ok_or_else(unknown)?.read(keys).map_err(Unread::Broken)?;
    if (shape.layout == Layout::Vision) == is_vision { Ok(shape) } else { Err(unknown()) }
}

impl Quantisation {
    fn read(keys: &Value) -> Self {
        let method = keys["quant_method"].as_str().unwrap_or("unnamed");
        let bits = match method {
            _ if keys["load_in_4bit"] == true => Some(4.0),
            _ if keys["load_in_8bit"] == true => Some(8.0),
            "fp8" | "fbgemm_fp8" => Some(8.0),
            "mxfp4" => Some(4.0),
            "gptq" | "awq" => keys["bits"].as_f64(),
            _ => None,
        };
        let weights = match bits {
            Some(4.0) => Some(WeightType::Int4),
            Some(8.0) => Some(WeightType::Int8),
            _ => None,
        };
        Self { method: shown(method), weights }
    }
}

fn shown(name: &str) -> String {
    printable(&name.chars().take(MAX_NAME_CHARS).collect::<String>())
}
