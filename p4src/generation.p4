// Which configuration this packet gets. Entries that a change leaves alone match any generation and
// the others match theirs, so one write here moves every table from the old to the new.

control Generation(inout metadata_t meta) {
    @id(14) @name(".set_generation")
    action set_generation(bit<8> generation) {
        meta.generation = generation;
    }

    // It has no entries: the controller modifies its default action.
    @id(8) @name(".generations")
    table generations {
        actions = { set_generation; }
        default_action = set_generation(0);
    }

    apply {
        generations.apply();
    }
}
