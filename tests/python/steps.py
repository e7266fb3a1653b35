"""Programs as data: lists of steps that can be run, printed and cut down."""

import dataclasses
import operator

import numpy as np
from data import sample, sample_indices

import samebits as sb

# Steps that make host data, which then becomes a stored input.
INPUTS = {"sample": sample, "sample_indices": sample_indices}


@dataclasses.dataclass(frozen=True)
class Value:
    """The result of the step at a position."""

    position: int
    shape: tuple
    dtype: str

    @property
    def ndim(self):
        return len(self.shape)

    def __repr__(self):
        return f"v{self.position}"


@dataclasses.dataclass(frozen=True)
class Formula:
    """A lambda for build or fold, with the arrays that it captures by name."""

    text: str
    captured: dict

    def __call__(self, *arguments):
        return eval(self.text, {"sb": sb, **self.captured})(*arguments)

    def __repr__(self):
        return self.text


@dataclasses.dataclass(frozen=True)
class Step:
    result: Value
    name: str  # In samebits, such as "nn.softmax"; or an input, "get_item" or "set_item".
    args: tuple
    options: dict
    pick: int | None = None  # Which of the arrays, if the function returns several.

    def operands(self):
        found = []
        substitute((self.args, self.options), found.append)
        return found

    def call(self, function, lookup):
        args, options = substitute((self.args, self.options), lookup)
        result = function(*args, **options)
        return result if self.pick is None else result[self.pick]

    def __str__(self):
        parts = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.options.items())]
        text = f"{self.name}({', '.join(parts)})"
        if self.name in INPUTS:
            text = f"sb.asarray({text})"
        elif self.name not in SUBSCRIPTS:
            text = f"sb.{text}"
        pick = "" if self.pick is None else f"[{self.pick}]"
        return f"{self.result} = {text}{pick}  # {self.result.dtype}{self.result.shape}"


def substitute(tree, lookup):
    if isinstance(tree, Value):
        return lookup(tree)
    if isinstance(tree, Formula):
        return Formula(tree.text, substitute(tree.captured, lookup))
    if isinstance(tree, dict):
        return {key: substitute(item, lookup) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(substitute(item, lookup) for item in tree)
    return tree


def get_item(x, key):
    return x[key]


def set_item(x, key, value):
    x = x.copy()
    x[key] = value
    return x


SUBSCRIPTS = {"get_item": get_item, "set_item": set_item}


def function_named(name):
    return SUBSCRIPTS.get(name) or operator.attrgetter(name)(sb)


@dataclasses.dataclass(frozen=True)
class Program:
    steps: tuple
    outputs: tuple
    # "together" evaluates the outputs at once, "apart" one by one, and "jit" traces the program.
    mode: str = "together"

    def inputs(self):
        return {s.result: INPUTS[s.name](*s.args) for s in self.steps if s.name in INPUTS}

    def compute(self, *inputs):
        """The outputs, still pending."""
        values, inputs = {}, iter(inputs)
        for step in self.steps:
            is_input = step.name in INPUTS
            values[step.result] = (
                next(inputs) if is_input else step.call(function_named(step.name), values.get)
            )
        return [values[output] for output in self.outputs]

    def run(self, device):
        """The outputs as NumPy arrays."""
        with sb.default_device(device):
            function = sb.jit(self.compute) if self.mode == "jit" else self.compute
            outputs = function(*map(sb.asarray, self.inputs().values()))
            if self.mode == "together":
                sb.eval(outputs)
            return [np.asarray(output) for output in outputs]

    def explain(self, device):
        with sb.default_device(device):
            return sb.explain(self.compute, *map(sb.asarray, self.inputs().values()))

    def pruned(self):
        """Without the steps that no output needs."""
        needed, kept = set(self.outputs), []
        for step in reversed(self.steps):
            if step.result in needed:
                kept.append(step)
                needed.update(step.operands())
        return dataclasses.replace(self, steps=tuple(reversed(kept)))

    def __str__(self):
        return "\n".join([*map(str, self.steps), f"outputs = {list(self.outputs)}  # {self.mode}"])
