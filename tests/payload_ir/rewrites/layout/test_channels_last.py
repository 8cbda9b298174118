"""channels_last, and the pads that `vectorize` writes only the borders of."""

import pytest

import payload_ir
from payload_ir.interfaces.structured import Structured
from tests.support.convnets import Network, random_network
from tests.support.linalg import MATMUL, STRIDED_CONVOLUTION, named
from tests.support.scheduling import check, count, refusal, scheduled

BETWEEN = {
    "residual": lambda net, x: net.relu(net.conv(net.pad(x), 6), x),
    "depthwise": lambda net, x: net.depthwise(net.pad(x, 0, 2), stride=2),
    "pool": lambda net, x: net.pool(x),
    "concat": lambda net, x: net.concat(x, net.relu(x)),
    "slice": lambda net, x: net.crop(x),
    "reduction": lambda net, x: net.excite(x),
    "upsample": lambda net, x: net.upsample(x),
    "groups": lambda net, x: net.grouped(x, 2, 4),
}


def transposed_shapes(module):
    return [op.operand("input").shaped.shape for op in module.walk() if op.name == "linalg.transpose"]


@pytest.mark.parametrize("layer", BETWEEN)
def test_only_the_ends_of_a_chain_are_transposed(layer):
    batch = 2 if layer in ("groups", "pool") else None
    net = Network(batch, 3, 7, 8)
    y = net.conv(BETWEEN[layer](net, net.relu(net.conv(net.input, 6))), 5, size=1)
    after = check(net.text(y), "channels_last()", *net.arguments())
    assert transposed_shapes(after) == [net.input.shape, (batch, *y.shape[2:], 5)]


@pytest.mark.parametrize("seed", range(2))
def test_random_networks_keep_their_results(seed):
    text, arguments = random_network(seed)
    assert transposed_shapes(check(text, "channels_last()", *arguments))


def test_an_op_that_cannot_follow_reads_the_old_layout():
    net = Network(1, 3, 6, 7)
    x = net.relu(net.conv(net.input, 4))
    after = check(net.text(net.flatten(x), net.flatten(net.pool(x))), "channels_last()", *net.arguments())
    assert sorted(transposed_shapes(after)) == [(1, 2, 2, 4), (1, 3, 6, 7), (1, 4, 5, 4)]


def test_a_convolution_that_is_not_given_keeps_its_layout():
    net = Network(1, 3, 6, 7)
    text = net.text(net.conv(net.relu(net.conv(net.input, 4)), 2))
    after = check(text, 'channels_last(match("linalg.conv_2d_nchw_fchw")[0])', *net.arguments())
    assert count(after, "linalg.conv_2d_nchw_fchw") == 1
    assert transposed_shapes(after) == [(1, 3, 6, 7), (1, 4, 5, 4)]


def test_a_handle_follows_its_op_and_counts_its_new_loops():
    net = Network(1, 3, 6, 7)
    schedule = 'conv = match("linalg.conv_2d_nchw_fchw")\nchannels_last(conv)\ntile(conv, sizes=[0, 0, 0, 4])'
    assert "tensor<1x4x5x4xf32>" in str(check(net.text(net.conv(net.input, 8)), schedule, *net.arguments()))


def test_a_sum_over_planes_walks_its_input_in_order():
    net = Network(1, 3, 6, 7)
    after = scheduled(net.text(net.excite(net.conv(net.input, 8))), "channels_last()")
    _, total, _ = (Structured(op) for op in after.walk() if op.name == "linalg.generic")
    assert total.reductions == (False, True, True, False)
    assert total.maps[0].is_identity


def test_first_values_that_are_given_are_transposed_too():
    after = check(named("conv_1d_ncw_fcw", "2x3x9", "5x3x2", "2x5x8"), "channels_last()")
    assert sorted(transposed_shapes(after)) == [(2, 3, 9), (2, 5, 8), (2, 8, 5)]


@pytest.mark.parametrize("payload", [STRIDED_CONVOLUTION, MATMUL])
def test_a_payload_with_no_channels_to_move_is_left(payload):
    assert str(scheduled(payload, "channels_last()")) == str(payload_ir.parse(payload))


@pytest.mark.parametrize(
    ("payload", "schedule"),
    [
        (MATMUL, 'channels_last(match("linalg.matmul"))'),
        (named("conv_2d", "5x5", "2x2", "4x4"), 'channels_last(match("linalg.conv_2d"))'),
        (STRIDED_CONVOLUTION, 'bufferize()\nchannels_last(match("linalg.conv_2d_nhwc_hwcf"))'),
    ],
)
def test_other_ops_are_refused(payload, schedule):
    assert "is not a convolution or a pooling of tensors with channels" in refusal(payload, schedule)


def test_what_a_large_pad_surrounds_is_computed_in_its_interior():
    net = Network(1, 2, 40, 41)
    text = net.text(net.pool(net.pad(net.conv(net.input, 16, size=1), 2, 1), size=3))
    after = check(text, "channels_last()\nvectorize()\nbufferize()", *net.arguments())
    buffers = [op.result.shaped.shape for op in after.walk() if op.name == "memref.alloc"]
    assert (1, 43, 44, 16) in buffers
    assert (1, 40, 41, 16) not in buffers
