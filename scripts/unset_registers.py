"""Finds the registers that a kernel's PTX may read before it has written them.

Such a register holds whatever the last kernel left there. The host shim cannot show that, since it
is another compiler's work, and a GPU shows it only by chance.
"""

import re
from dataclasses import dataclass, field

# Not the special ones, such as %tid, nor the names that inline assembly declares.
REGISTER = re.compile(r"%(?:p|r|rs|rd|f|fd)\d+")
# Their first operand is no destination.
WRITES_NOTHING = re.compile(r"(st|stmatrix|red|cp|bar|barrier|bra)\b")
STATEMENT = re.compile(
    r"(?P<label>\$\w+):|(?P<guard>@!?%?\w+)?\s*(?P<name>\.?[a-z][\w.:]*)(?P<operands>[^;]*);"
)
FIRST_OPERAND = re.compile(r"\s*(\{[^}]*\}|[^,]*)")
# A warpgroup's product adds to its result, unless the operand after its two factors is 0.
STARTS_FROM_ZERO = re.compile(r",\s*(\{[^}]*\}|[^,]*),[^,]*,\s*0\b")


@dataclass
class BasicBlock:
    reads: set[str] = field(default_factory=set)  # Before writing them itself.
    writes: set[str] = field(default_factory=set)
    jumps_to: str | None = None
    falls_through: bool = True

    def add(self, name: str, operands: str, guard: str) -> None:
        first = None if WRITES_NOTHING.match(name) else FIRST_OPERAND.match(operands)
        split = first.end() if first else 0
        adds = name.startswith("wgmma") and not STARTS_FROM_ZERO.match(operands, split)
        read = operands if adds else operands[split:]
        self.reads |= set(REGISTER.findall(f"{guard} {read}")) - self.writes
        if not guard:
            self.writes |= set(REGISTER.findall(operands[:split]))


def basic_blocks(body: str) -> tuple[list[BasicBlock], dict[str, int]]:
    """The blocks in order, and the one that each label begins."""
    blocks = [BasicBlock()]
    labels = {}
    for statement in STATEMENT.finditer(re.sub(r"//.*", "", body)):
        label, guard, name, operands = statement.groups(default="")
        if label:
            labels[label] = len(blocks)
            blocks.append(BasicBlock())
        elif not name.startswith("."):
            blocks[-1].add(name, operands, guard)
            if name.startswith(("bra", "ret", "exit")):
                blocks[-1].jumps_to = operands.strip() or None
                blocks[-1].falls_through = bool(guard)
                blocks.append(BasicBlock())
    return blocks, labels


def unset_registers(kernel: str) -> set[str]:
    """Those that are live on entry. `kernel` is the text from its `.entry` on."""
    blocks, labels = basic_blocks(kernel[kernel.index("\n{") : kernel.index("\n}\n")])
    live: list[set[str]] = [set() for _ in range(len(blocks) + 1)]
    changed = True
    while changed:
        changed = False
        for index, block in reversed(list(enumerate(blocks))):
            later = live[index + 1] if block.falls_through else set()
            if block.jumps_to:
                later = later | live[labels[block.jumps_to]]
            needed = block.reads | (later - block.writes)
            changed |= needed != live[index]
            live[index] = needed
    return live[0]
