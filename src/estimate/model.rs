//! A whole model as layers: its repeated blocks, what stands around them, and the output head.

use std::collections::BTreeMap;

use super::block::Variant;
use super::layer::{Input, Layer};
use super::shape::{Layout, Shape};

/// Blocks that are alike.
#[derive(Clone, Debug)]
pub struct Blocks {
    pub count: f64,
    pub layers: Vec<Layer>,
}

/// The output layer. It is never quantised, and gets no adapter.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub vocabulary: f64,
    pub inputs: f64,
    pub is_tied: bool,
    pub has_capped_logits: bool,
    /// A decoder's loss casts the logits to float32. The others take them as they are.
    pub has_float32_loss: bool,
}

impl Head {
    pub fn elements(self) -> f64 {
        self.vocabulary * self.inputs
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub hidden: f64,
    pub blocks: Vec<Blocks>,
    /// The embeddings, and the layers between the last block and the head.
    pub outer: Vec<Layer>,
    pub head: Head,
    /// A vision tower and its projector, which text does not go through.
    pub tower: Vec<Blocks>,
}

impl Model {
    pub fn new(shape: &Shape, tower: Vec<Blocks>) -> Self {
        let head = Head {
            vocabulary: shape.vocab_size as f64,
            inputs: shape.word_embed_proj_dim as f64,
            is_tied: shape.tie_word_embeddings,
            has_capped_logits: shape.final_logit_softcapping > 0.0,
            has_float32_loss: shape.layout == Layout::Decoder,
        };
        Self {
            hidden: shape.hidden_size as f64,
            blocks: shape.blocks(),
            outer: shape.outer_layers(),
            head,
            tower,
        }
    }

    pub fn parameters(&self) -> f64 {
        self.sum(Layer::parameters) + self.own_head_elements()
    }

    pub fn own_head_elements(&self) -> f64 {
        if self.head.is_tied { 0.0 } else { self.head.elements() }
    }

    /// Over all layers but the head.
    pub fn sum(&self, size: impl Fn(Layer) -> f64) -> f64 {
        self.sum_outside_blocks(&size) + self.sum_in_blocks(&size)
    }

    pub fn sum_in_blocks(&self, size: impl Fn(Layer) -> f64) -> f64 {
        sum_of_blocks(&self.blocks, size)
    }

    pub fn sum_outside_blocks(&self, size: impl Fn(Layer) -> f64) -> f64 {
        sum(&self.outer, &size) + sum_of_blocks(&self.tower, &size)
    }

    pub fn tower_parameters(&self) -> f64 {
        sum_of_blocks(&self.tower, Layer::parameters)
    }

    /// The most that a size comes to in one block.
    pub fn largest_block(&self, size: impl Fn(Layer) -> f64) -> f64 {
        self.blocks.iter().map(|blocks| sum(&blocks.layers, &size)).fold(0.0, f64::max)
    }

    pub fn block_layers(&self) -> impl Iterator<Item = Layer> {
        self.blocks.iter().flat_map(|blocks| blocks.layers.iter().copied())
    }

    pub fn block_count(&self) -> f64 {
        self.blocks.iter().map(|blocks| blocks.count).sum()
    }
}

pub fn sum(layers: &[Layer], size: impl Fn(Layer) -> f64) -> f64 {
    layers.iter().copied().map(size).sum()
}

fn sum_of_blocks(all: &[Blocks], size: impl Fn(Layer) -> f64) -> f64 {
    all.iter().map(|blocks| blocks.count * sum(&blocks.layers, &size)).sum()
}

impl Shape {
    pub fn blocks(&self) -> Vec<Blocks> {
        let mut counts = BTreeMap::<Variant, f64>::new();
        for layer in 0..self.num_hidden_layers {
            let is_decoder = self.layout == Layout::Decoder;
            let variant =
                Variant { is_decoder, window: self.window(layer), has_experts: self.has_experts(layer) };
            *counts.entry(variant).or_default() += 1.0;
        }
        if self.layout == Layout::EncoderDecoder {
            counts.insert(Variant { is_decoder: true, ..Variant::default() }, self.num_decoder_layers as f64);
        }
        counts.into_iter().map(|(variant, count)| Blocks { count, layers: self.block(variant) }).collect()
    }

    fn outer_layers(&self) -> Vec<Layer> {
        let Self { hidden_size: hidden, word_embed_proj_dim: embedding, .. } = *self;
        let norm = Layer::norm(self.norm, hidden);
        let mut layers = vec![
            Layer::table(self.vocab_size, embedding),
            Layer::table(self.max_position_embeddings + self.extra_positions + self.type_vocab_size, hidden),
        ];
        layers.extend(self.has_embedding_norm.then_some(norm));
        layers.extend(self.dropout_over(hidden));
        layers.extend((self.has_final_norm != Some(false)).then_some(norm));
        layers.extend(self.lm_head_bias.then_some(Layer::table(self.vocab_size, 1)));
        if embedding != hidden {
            layers.push(Layer::linear(embedding, hidden, false, Input::Own));
            layers.push(Layer::linear(hidden, embedding, false, Input::Own));
        }
        match self.layout {
            Layout::Encoder => layers.extend([
                Layer::linear(hidden, hidden, true, Input::Own),
                Layer::Nonlinearity(self.nonlinearity(hidden)),
            ]),
            Layout::EncoderDecoder => {
                let all_layers = self.num_hidden_layers + self.num_decoder_layers;
                let tables = if self.has_buckets_in_each_layer { all_layers } else { 2 };
                let buckets = tables * self.relative_attention_num_buckets;
                layers.extend([norm, Layer::table(buckets, self.num_attention_heads)]);
            }
            Layout::Decoder | Layout::Vision => {}
        }
        layers
    }
}
