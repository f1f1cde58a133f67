"""No two C++ types share a name, which no compiler or linker reports and which corrupts memory."""

import re
from collections import defaultdict

from harness import ROOT, run_program

DEFINITION = re.compile(r"(?:struct|class|enum class|enum) (\w+)(?: final)?(?: : | \{)")


def shared_types(source):
    """The full names of those that it defines outside any anonymous namespace."""
    namespaces = []
    for line in source.splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) ?\{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINITION.match(line)) and all(namespaces):
            yield "::".join([*namespaces, defined[1]])


def test_only_definitions_that_other_files_can_clash_with_count():
    source = "namespace a {\nnamespace {\nstruct Own {};\n}  // namespace\nclass Declared;\n"
    source += "class Shared final : public Declared {\n  struct Inner {};\n};\n}  // namespace a\n"
    assert list(shared_types(source)) == ["a::Shared"]


def test_each_type_is_defined_once():
    listed = run_program("git", "-C", ROOT, "ls-files", "*.h", "*.cc", "*.cuh", "*.cu").stdout
    homes = defaultdict(list)
    for file in listed.split():
        for name in shared_types((ROOT / file).read_text()):
            homes[name].append(file)
    assert homes["berth::Arena"] == ["kernels/arena.h"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
