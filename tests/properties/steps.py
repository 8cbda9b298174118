"""The steps that the property tests draw. To add one, add a line to `STEPS`."""

import json
from functools import cached_property

from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.layout.channels_last import channel_loops
from payload_ir.rewrites.patterns import SETS
from payload_ir.rewrites.tiling import tiler_of

SUGGEST = "suggest"
STEPS = {
    # A step, with the attributes of `Choices` in braces, and its weight.
    SUGGEST: 2,
    "canonicalize()": 1,
    "apply_patterns({sets})": 3,
    "cse()": 1,
    "dce()": 1,
    "licm()": 1,
    "inline()": 1,
    "fold_loop_ranges()": 1,
    "hoist_subsets()": 1,
    "bufferize()": 1,
    "eliminate_empty_tensors()": 1,
    "fuse_elementwise()": 2,
    "vectorize()": 3,
    "unroll({loop}, {factor})": 1,
    "peel({loop}, front={flag})": 1,
    "forall_to_for({loop})": 0.5,
    "promote_if_one_iteration({loop})": 0.5,
    "generalize({op})": 0.5,
    "interchange({op}, {order})": 1,
    "to_loops({op})": 1,
    "decompose({op})": 0.5,
    "tile({op}, {sizes}, {order}, parallel={flag})": 3,
    "tile_and_fuse({op}, {sizes}, {order}, parallel={flag})": 3,
    "tile_and_fuse({op}, {sizes}, innermost=true)": 1,
    "tile_and_fuse({op}, {sizes}, {order}, slide=true)": 2,
    "tile_reduction({op}, {sizes}, parallel={flag})": 1,
    "split({op}, {dimension}, [{factor}])": 1,
    "pad({op}, {sizes})": 1,
    "pack({op}, {sizes})": 1,
    "pack_product({op}, [{factor}, 0, 2], multiples=[0, {factor}, 0])": 0.5,
    "split_reduction({op}, {factor}, at={operand}, interleave={flag})": 1,
    "specialize({op})": 0.5,
    "flatten({op})": 0.5,
    "flatten({op}, last=2)": 0.5,
    "scalarize({op})": 0.3,
    "drop_unit_window({op})": 0.2,
    "transpose_operand({op}, {operand})": 0.5,
    'hoist_pad(match("tensor.pad")[0], loops={factor})': 0.5,
    "hoist_broadcasts()": 0.2,
    "to_destination_style({op})": 0.2,
    'copy_explicitly(match("tensor.insert_slice")[0])': 0.3,
    "allocate({op})": 0.5,
    "promote_tensor(operands({op}, at=[0]))": 0.3,
    "eliminate_empty_tensors(into_outputs=true)": 0.5,
    "split({op}, 0, falling_sizes({op}, 0, {factor})[1])": 0.2,
    "split({op}, 0, even_sizes({op}, 0, {factor})[2])": 0.2,
    "promote({op}, padded=true)": 0.3,
    "promote({op})": 0.5,
    "promote({loop})": 1,
    "channels_last()": 1,
    "channels_last({window})": 15,
    "group_terms({op})": 0.5,
    "fold_repeats({product})": 15,  # few payloads have one
    "tile_and_fuse({mix}, [1, {factor}])\nskip_masked({mix})": 20,
    "tile({mix}, [1, {rows}])\nrunning_softmax({mix}, {factor})": 20,
    "running_softmax({mix}, {factor})": 5,
    "pack_operand({op}, {operand})": 1,
    "vectorize({op}, whole={flag})": 1,
    "vectorize({op}, along={dimension})": 1,
    "vectorize({op}, sizes={block})": 1,
    "fuse_producer({op}, into={loop}, innermost={flag})": 2,
    "fuse_producer({op}, into={loop}, slide=true)": 1,
    "fuse_consumer({op}, into={loop})": 2,
    "interchange({nest}, order={nest_order})": 2,
    "tile({nest}, sizes={nest_sizes}, order={nest_order}, parallel={flag})": 2,
    "skew({inner}, by={nest}, factor={skew})": 1.5,
    "fuse_loops({siblings}, shift={shift})": 2,
    "distribute({loop})": 1.5,
    "unroll_and_jam({nest}, {factor})": 2,
    "coalesce({nest})": 1,
    "parallelize({loop})": 1,
    "vectorize({loop})": 1.5,
    "vectorize({loop}, sizes=[{factor}])": 1,
    "raise_loops()": 0.5,
    "sink({nest})": 1,
    "unswitch({loop})": 1,
    "lower_affine()": 0.2,
    "coalesce({nest}, bands=true)": 0.5,
    'parallelize({loop}, op="scf.parallel")': 0.5,
    "pipeline({loop}, {factor})": 1,
    "dce(stores=true, symbols=true)": 1,
    'simplify_extremes(match(["affine.min", "affine.max"]))': 0.5,
    'outline({loop}, "part")': 0.5,
    'outline({op}, "part")': 0.5,
    'change_signature(match_function("part"), merge=true)': 0.2,
    "hoist_buffers(branches={flag})": 0.5,
    "bound_sizes({allocation})": 0.5,
    "multibuffer({allocation}, {factor}, carry={flag})": 0.5,
    "make_global({allocation})": 0.5,
}


class Choices:
    """Arguments that give a step a fair chance on the module as it is. IndexError means that there is none."""

    def __init__(self, module, random):
        self.module, self.random = module, random

    def __getitem__(self, name):
        return getattr(self, name)

    def handle(self, op):
        namesakes = [other for other in self.module.walk() if other.name == op.name]
        return f'match("{op.name}")[{namesakes.index(op)}]'

    @cached_property
    def tileable(self):
        ops = [op for op in self.module.walk() if tiler_of(op)]
        return self.random.choice([ops[-1], self.random.choice(ops)])

    @property
    def rank(self):
        return len(tiler_of(self.tileable).domain())

    @property
    def op(self):
        return self.handle(self.tileable)

    @property
    def product(self):
        return self.handle(self.random.choice([op for op in self.module.walk() if op.name == "linalg.batch_matmul"]))

    @property
    def mix(self):
        return self.handle([op for op in self.module.walk() if op.name == "linalg.batch_matmul"][-1])

    @property
    def window(self):
        return self.handle(self.random.choice([op for op in self.module.walk() if channel_loops(op)]))

    @property
    def rows(self):
        return self.random.choice([1, 3, 8])

    @property
    def loop(self):
        return self.handle(self.random.choice([op for op in self.module.walk() if is_loop(op)]))

    @property
    def allocation(self):
        return self.handle(self.random.choice([op for op in self.module.walk() if op.definition.allocation]))

    @cached_property
    def nested(self):
        """A loop, the only loop in it, and so on."""
        loops = [self.random.choice([op for op in self.module.walk() if is_loop(op) and any(map(is_loop, op.body))])]
        while len(loops) < 2 or (any(map(is_loop, loops[-1].body)) and self.random.random() < 0.5):
            loops.append(next(filter(is_loop, loops[-1].body)))
        return loops

    @property
    def nest(self):
        return self.handle(self.nested[0])

    @property
    def inner(self):
        return self.handle(self.nested[-1])

    @property
    def nest_order(self):
        return self.random.sample(range(len(self.nested)), len(self.nested))

    @property
    def nest_sizes(self):
        return self.random.choices([0, 1, 2, 2, 3, 4], k=len(self.nested))

    @property
    def skew(self):
        return self.random.choice([1, 1, 2, -1])

    @property
    def siblings(self):
        blocks = [
            [op for op in block if is_loop(op)]
            for block in dict.fromkeys(op.block for op in self.module.walk())
            if block
        ]
        loops = self.random.choice([loops for loops in blocks if len(loops) > 1])
        return ", ".join(map(self.handle, self.random.sample(loops, 2)))

    @property
    def shift(self):
        return self.random.choice([0, 0, 1, 2, -1])

    @property
    def sizes(self):
        return self.random.choices([0, 0, 1, 2, 3, 4, 9], k=self.rank)

    @property
    def block(self):
        return self.random.choices([1, 1, 2, 3, 4, 8], k=self.rank)

    @property
    def order(self):
        return self.random.sample(range(self.rank), self.rank)

    @property
    def dimension(self):
        return self.random.choice(range(self.rank))

    @property
    def operand(self):
        return self.random.randint(0, 1)

    @property
    def factor(self):
        return self.random.randint(2, 4)

    @property
    def sets(self):
        return json.dumps(self.random.sample(sorted(SETS), 8))

    @property
    def flag(self):
        return self.random.choice(["false", "false", "true"])


def draw_step(module, random):
    while True:
        (template,) = random.choices(list(STEPS), STEPS.values())
        try:
            return template.format_map(Choices(module, random))
        except IndexError:
            continue
