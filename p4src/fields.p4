// The place for classifier keys of your own, which rules test as `field NAME VALUE`:
// declare one in fields_h, fill it here, and list it in classify.p4 with @rule_field.
// docs/pipeline.md has an example.

control FillFields(inout headers_t hdr, inout metadata_t meta) {
    apply {
        hdr.fields.setValid();
        hdr.fields.spare = 0;
    }
}
