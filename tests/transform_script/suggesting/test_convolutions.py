"""What `suggest` makes of convolutional networks."""

import pytest

import payload_ir
import transform_script
from tests.support.convnets import Network
from tests.support.scheduling import check


def suggestion(net, result, cpu="haswell"):
    return str(transform_script.suggest(payload_ir.parse(net.text(result)), cpu=cpu))


def checked_suggestion(net, result, cpu="haswell"):
    text = suggestion(net, result, cpu)
    assert "Left alone" not in text
    check(net.text(result), text, *net.arguments())
    return text


@pytest.mark.parametrize(("cpu", "batch"), [("haswell", 1), ("skylake-avx512", None)])
def test_a_chain_keeps_its_channels_last(cpu, batch):
    net = Network(batch, 3, 9, 10)
    x = net.pool(net.relu(net.conv(net.pad(net.input), 20)))
    y = net.relu(net.conv(net.relu(net.depthwise(net.pad(x))), 20, size=1), x)
    text = checked_suggestion(net, y, cpu)
    assert "channels_last()" in text
    assert text.count("vectorize(conv, along=3)") == text.count("vectorize(window, along=3)") == 2


def test_large_weights_stream_past_the_pixels_and_deep_ones_are_summed_in_parts():
    net = Network(1, 2, 3, 4)
    y = net.relu(net.conv(net.pad(net.conv(net.input, 250, size=1)), 40))
    text = checked_suggestion(net, y)
    assert "prefetch(conv, operand=1)" in text
    assert "tile(conv, sizes=[0, 0, 0, 0, conv2_terms])" in text


def test_a_large_image_meets_large_weights_in_strips():
    net = Network(2, 8, 56, 56)
    text = suggestion(net, net.conv(net.conv(net.input, 512, 1), 512, 1))
    assert "sizes=[1, conv2_panels * conv2_width, conv2_strip]" in text


def test_one_heavy_layer_pays_for_its_transposes():
    net = Network(1, 4, 12, 12)
    assert "channels_last()" in suggestion(net, net.conv(net.input, 96))


@pytest.mark.parametrize(
    "layers",
    [
        lambda net, x: net.conv(x, 16),
        lambda net, x: net.conv(net.conv(x, 2), 3),
        lambda net, x: net.pool(net.depthwise(x)),
    ],
    ids=["one light layer", "few channels", "only windows"],
)
def test_the_layout_stays_where_transposes_would_not_pay(layers):
    net = Network(1, 16, 12, 12)
    assert "channels_last" not in suggestion(net, layers(net, net.input))


@pytest.mark.parametrize(("batch", "filters", "size"), [(1, 3, 3), (2, 1, 3), (None, 2, 1), (1, 5, 3)])
def test_a_few_filters_have_their_lanes_along_the_pixels(batch, filters, size):
    net = Network(batch, 4, 19, 37)
    text = checked_suggestion(net, net.relu(net.conv(net.pad(net.input), filters, size=size)))
    assert "along=3)" in text and "pack_operand" not in text
