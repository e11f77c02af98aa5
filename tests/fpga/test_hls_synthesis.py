"""What Vitis HLS asks of the library's source, as far as reading it can tell."""

import re

from p4chain.base.layout import SDK
from p4chain_hls.library import INCLUDE, descendants, syntax_tree, text_of

# Memories of plain numbers or records, of which a call touches a few items.
PLAIN_MEMORIES = {
    *("Cuckoo.deadlines_", "FlowCache.parts_", "Maglev.backends_", "Maglev.chosen_"),
    *("Meters.slots_", "Nat.mappings_", "SessionTable.opened_turned_", "Tcam.results_"),
    *("TcpWindows.directions_", "TokenBucket.buckets_"),
}
# Their owners lay these out.
RECORDS = {"AesKey", "Cursor", "Element"}


def classes():
    """Each one's name, whether it is a plain record, its text and its members."""
    for header in (*INCLUDE.rglob("*.hpp"), *(SDK / "elements").rglob("*.hpp")):
        source = re.sub(rb"(?s)#ifndef __SYNTHESIS__.*?#endif", b"", header.read_bytes())
        for node in descendants(syntax_tree(re.sub(rb"#pragma (HLS.*)", rb"/* \1 */", source))):
            is_class = node.type in ("class_specifier", "struct_specifier")
            if is_class and (body := node.child_by_field_name("body")):
                name = text_of(node.child_by_field_name("name"))
                members = [
                    (text_of(field.child_by_field_name("type")), text_of(declarator))
                    for field in body.children
                    if field.type == "field_declaration" and not text_of(field).startswith("static")
                    if (declarator := field.child_by_field_name("declarator"))
                ]
                yield name, node.type[0] == "s" or name in RECORDS, text_of(body), members


def test_no_object_holds_a_pointer_or_a_reference():
    members = [(name, member) for name, _, _, own in classes() for _, member in own]
    assert len(members) > 300
    assert [(name, member) for name, member in members if member[0] in "*&"] == []


def test_every_array_in_an_elements_state_has_a_pragma_or_is_a_plain_memory():
    """Without one it is a RAM with two ports, so a flit's 32 bytes would take 16 cycles."""
    found, with_arrays = list(classes()), set()

    def has_array(kind, member):
        return "[" in member or re.match(r"\w*", kind)[0] in with_arrays

    for _ in range(4):  # records within records
        with_arrays |= {
            name
            for name, is_record, _, members in found
            if is_record and any(has_array(*member) for member in members)
        }
    bare = set()
    for name, _, text, members in (own for own in found if not own[1]):
        arrays = {
            re.match(r"\w+", member)[0] for kind, member in members if has_array(kind, member)
        }
        named = set(re.findall(r"HLS \w+ variable = (\w+)", text))
        assert named <= {re.match(r"\w+", member)[0] for _, member in members}
        bare |= {f"{name}.{member}" for member in arrays - named}
    assert bare == PLAIN_MEMORIES
