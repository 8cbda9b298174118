"""Convolutional networks with their channels first, layer by layer. On small whole numbers, every sum is exact."""

import math
import random
from typing import NamedTuple

import numpy as np


class Image(NamedTuple):
    name: str
    shape: tuple

    @property
    def type(self):
        return f"tensor<{'x'.join('?' if size is None else str(size) for size in self.shape)}xf32>"


def _typed(images):
    return f"{', '.join(image.name for image in images)} : {', '.join(image.type for image in images)}"


class Network:
    """Only the batch may be dynamic. Weights are arguments."""

    def __init__(self, *shape):
        self.parameters, self.lines = [], ["%zero = arith.constant 0.0 : f32", "%c0 = arith.constant 0 : index"]
        self.input = self.parameter(*shape)
        self.lines.append(f"%batch = tensor.dim {self.input.name}, %c0 : {self.input.type}")

    def parameter(self, *shape):
        self.parameters.append(Image(f"%p{len(self.parameters)}", shape))
        return self.parameters[-1]

    def op(self, shape, text):
        """`text` ends in the result's type, which is left out."""
        image = Image(f"%v{len(self.lines)}", tuple(shape))
        self.lines.append(f"{image.name} = {text} {image.type}")
        return image

    def empty(self, shape):
        return self.op(shape, f"tensor.empty({'%batch' * (None in shape)}) :")

    def linalg(self, name, inputs, init, attributes="", region=""):
        reads = f"ins({_typed(inputs)})" if inputs else ""
        return self.op(init.shape, f"linalg.{name} {attributes} {reads} outs({_typed([init])}) {region} ->")

    def zeros(self, shape):
        return self.op(shape, f"linalg.fill ins(%zero : f32) outs({_typed([self.empty(shape)])}) ->")

    def generic(self, operands, body):
        """Pairs of an image and its subscripts, the init last. `body` makes `%y` of `%x0`, `%x1` and so on."""
        maps = ", ".join(f"affine_map<(n, c, h, w) -> ({', '.join(subscripts)})>" for _, subscripts in operands)
        kinds = ", ".join('"parallel"' if loop in operands[-1][1] else '"reduction"' for loop in "nchw")
        elements = ", ".join(f"%x{number}: f32" for number in range(len(operands)))
        *inputs, init = (image for image, _ in operands)
        region = f"{{\n^bb0({elements}):\n{body}\nlinalg.yield %y : f32\n}}"
        return self.linalg("generic", inputs, init, f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}", region)

    def pad(self, x, low=1, high=1):
        shape = (*x.shape[:2], *(size + low + high for size in x.shape[2:]))
        region = "{\n^bb0(%i0: index, %i1: index, %i2: index, %i3: index):\ntensor.yield %zero : f32\n}"
        return self.op(
            shape, f"tensor.pad {x.name} low[0, 0, {low}, {low}] high[0, 0, {high}, {high}] {region} : {x.type} to"
        )

    def _slide(self, name, x, weights, channels, stride):
        size = weights.shape[-1]
        shape = (x.shape[0], *channels, *((extent - size) // stride + 1 for extent in x.shape[-2:]))
        attributes = f"{{strides = dense<{stride}> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}}"
        return self.linalg(name, [x, weights], self.zeros(shape), attributes)

    def conv(self, x, filters, size=3, stride=1):
        return self._slide("conv_2d_nchw_fchw", x, self.parameter(filters, x.shape[1], size, size), [filters], stride)

    def depthwise(self, x, size=3, stride=1):
        weights = self.parameter(x.shape[1], size, size)
        return self._slide("depthwise_conv_2d_nchw_chw", x, weights, x.shape[1:2], stride)

    def pool(self, x, size=2, stride=2):
        return self._slide("pooling_nchw_max", x, self.empty((size, size)), x.shape[1:2], stride)

    def grouped(self, x, groups, filters):
        """With that many filters in each group."""
        split, merging = (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]), "[[0], [1, 2], [3], [4]]"
        parts = self.op(split, f"tensor.expand_shape {x.name} {merging} output_shape {list(split)} : {x.type} into")
        y = self._slide(
            "conv_2d_ngchw_gfchw", parts, self.parameter(groups, filters, split[2], 2, 2), [groups, filters], 1
        )
        return self.op(
            (y.shape[0], groups * filters, *y.shape[3:]), f"tensor.collapse_shape {y.name} {merging} : {y.type} into"
        )

    def relu(self, x, residual=None):
        """Of `x` plus a residual, or else plus a bias for each channel. It clips at 3, to keep the numbers small."""
        other = (residual, "nchw") if residual else (self.parameter(x.shape[1]), "c")
        body = """%sum = arith.addf %x0, %x1 : f32
            %three = arith.constant 3.0 : f32
            %low = arith.maximumf %sum, %zero : f32
            %y = arith.minimumf %low, %three : f32"""
        return self.generic([(x, "nchw"), other, (self.empty(x.shape), "nchw")], body)

    def excite(self, x):
        """Less each plane's sum."""
        sums = self.generic([(x, "nchw"), (self.zeros(x.shape[:2]), "nc")], "%y = arith.addf %x1, %x0 : f32")
        return self.generic(
            [(x, "nchw"), (sums, "nc"), (self.empty(x.shape), "nchw")], "%y = arith.subf %x0, %x1 : f32"
        )

    def upsample(self, x):
        counters = "\n".join(f"%{loop} = linalg.index {number} : index" for number, loop in enumerate("nchw"))
        body = f"""{counters}
            %two = arith.constant 2 : index
            %row = arith.divui %h, %two : index
            %column = arith.divui %w, %two : index
            %y = tensor.extract {x.name}[%n, %c, %row, %column] : {x.type}"""
        return self.generic([(self.empty((*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3])), "nchw")], body)

    def concat(self, x, y):
        shape = (x.shape[0], x.shape[1] + y.shape[1], *x.shape[2:])
        return self.op(shape, f"tensor.concat dim(1) {x.name}, {y.name} : ({x.type}, {y.type}) ->")

    def crop(self, x):
        """The odd channels, without the first column."""
        shape = (x.shape[0], x.shape[1] // 2, x.shape[2], x.shape[3] - 1)
        sizes = ", ".join(str(size or "%batch") for size in shape)
        return self.op(shape, f"tensor.extract_slice {x.name}[0, 1, 0, 1] [{sizes}] [1, 2, 1, 1] : {x.type} to")

    def flatten(self, x):
        return self.op(
            (x.shape[0], math.prod(x.shape[1:])), f"tensor.collapse_shape {x.name} [[0], [1, 2, 3]] : {x.type} into"
        )

    def text(self, *results):
        parameters = ", ".join(f"{image.name}: {image.type}" for image in self.parameters)
        body, types = "\n".join(self.lines), ", ".join(image.type for image in results)
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {_typed(results)}\n}}"

    def arguments(self, seed=0):
        numbers = np.random.default_rng(seed)
        return [numbers.integers(-2, 3, [size or 2 for size in p.shape]).astype(np.float32) for p in self.parameters]


def random_network(seed):
    """Its text and its arguments."""
    choose = random.Random(seed).choice
    net = Network(choose([1, 2, None]), choose([1, 3, 8]), choose([3, 6]), choose([4, 7]))
    layers = [
        lambda x: net.relu(net.conv(net.pad(x), choose([4, 10, 18]), choose([1, 3]), choose([1, 2]))),
        lambda x: net.relu(net.conv(net.pad(x), x.shape[1]), x),
        lambda x: net.relu(net.depthwise(net.pad(x, 0, 2), 3, choose([1, 2]))),
        lambda x: net.pool(net.pad(x, 1, 0)),
        lambda x: net.concat(x, net.relu(x)),
        lambda x: net.relu(net.excite(x)),
        lambda x: net.crop(net.upsample(x)) if x.shape[1] > 1 else x,
        lambda x: net.relu(net.grouped(net.pad(x), 2, 3)) if x.shape[0] and x.shape[1] % 2 == 0 else x,
    ]
    images = [net.input]
    for layer in (choose(layers), layers[0], choose(layers), choose(layers)):
        images.append(layer(images[-1]))
    return net.text(images[-1], net.flatten(choose(images))), net.arguments(seed)
