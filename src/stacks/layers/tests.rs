use super::Layer::*;
use super::*;
use crate::model::Frame;

const CALL: &str = "torch/nn/modules/module.py:_call_impl";

/// A stack is `"file:function < aten::operator < NodeBackward0"`; a function may end in `@line`.
fn layers<const N: usize>(stacks: [&str; N]) -> [Option<Layer>; N] {
    let mut table = StackTable::default();
    let ids = stacks.map(|stack| {
        let frames = stack.split(" < ").map(|frame| {
            let (frame, line) = frame.split_once('@').map_or((frame, 1), |(f, n)| (f, n.parse().unwrap()));
            let (file, name) = match (frame.strip_prefix("aten::"), frame.split_once(':')) {
                (Some(operator), _) => ("??".to_owned(), format!("at::_ops::{operator}::call()")),
                (_, Some((file, name))) => (format!("/project/{file}"), name.to_owned()),
                _ => ("??".to_owned(), format!("torch::autograd::generated::{frame}::apply()")),
            };
            let (name, file) = (table.strings.intern_borrowed(&*name), table.strings.intern_borrowed(&*file));
            table.frames.intern(Frame { name, file, line, ..Frame::default() })
        });
        let frames = frames.collect();
        table.stacks.intern(frames)
    });
    let layers = Layers::new(&table, &Origins::new(&table, &[]));
    ids.map(|id| layers.of(id))
}

#[test]
fn the_innermost_module_decides() {
    let outer = format!("{CALL} < attention.py:forward < {CALL} < train.py:compute_loss");
    let found = layers([
        &format!("torch/nn/modules/linear.py:forward < {outer}"),
        &format!("torch/nn/functional.py:layer_norm < torch/nn/modules/normalization.py:forward < {outer}"),
        &format!("torch/nn/functional.py:softmax < attention.py:forward < {CALL}"),
        &format!("model.py:forward < {outer}"),
        "torch/nn/functional.py:multi_head_attention_forward < torch/nn/modules/activation.py:forward",
    ]);
    assert_eq!(found, [Linear, LayerNorm, Attention, Other, Attention].map(Some));
}

#[test]
fn backward_goes_by_its_node_and_takes_the_rank_of_forward() {
    let found = layers([
        "aten::convolution < aten::conv2d < torch/nn/modules/conv.py:_conv_forward < torch/nn/modules/conv.py:forward",
        "aten::convolution_backward < ConvolutionBackward0",
        "aten::sum_dim_IntList < AddmmBackward0",
        "aten::threshold_backward < ReluBackward0",
        "aten::mul_Tensor < MulBackward0",
    ]);
    assert_eq!(found, [Conv2d, Conv2d, Linear, Activation, Other].map(Some));
}

#[test]
fn hand_written_modules_are_known_by_their_operators() {
    let (norm, attention) =
        (format!("{CALL} < model.py:forward@90"), format!("{CALL} < model.py:forward@91"));
    let found = layers([
        &format!("aten::pow_Tensor_Scalar < model.py:forward@10 < {norm}"),
        &format!("aten::mean_dim < model.py:forward@10 < {norm}"),
        &format!("aten::rsqrt < model.py:forward@11 < {norm}"),
        &format!("aten::mm < aten::matmul < model.py:forward@30 < {attention}"),
        &format!("aten::_softmax < model.py:forward@31 < {attention}"),
        "aten::add_Tensor < model.py:forward@91",
        // `self.project(self.norm(x))`: other modules with the norm's callers.
        &format!(
            "aten::bmm < aten::einsum < site-packages/einops/einops.py:einsum < model.py:forward@50 < {norm}"
        ),
        &format!("aten::mul_Tensor < model.py:forward@80 < {norm}"),
    ]);
    assert_eq!(found, [RmsNorm, RmsNorm, RmsNorm, Attention, Attention, Other, Linear, Other].map(Some));
}

#[test]
fn the_optimizer_and_the_data_loader_are_no_layer() {
    let found =
        layers(["aten::_foreach_sqrt < torch/optim/adam.py:step", "aten::_to_copy < data.py:__init__"]);
    assert_eq!(found, [None, None]);
}

#[test]
fn a_training_loop_is_no_layer_whatever_its_name() {
    let found = layers([
        "torch/optim/adam.py:step < train.py:log_losses@9",
        "data.py:load < train.py:log_losses@5",
        "train.py:compute_loss < train.py:log_losses@7",
    ]);
    assert_eq!(found, [None, None, Some(Loss)]);
}
