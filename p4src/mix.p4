// The hash. Plain arithmetic gives the same value on every target, which the targets' own CRCs
// do not.

#define MIX(state, combine, shift, bits)          \
    COPY(meta.shifted, 64, state)                 \
    meta.shifted = meta.shifted shift bits;       \
    state = state combine meta.shifted;

#define HASH_END(state, high, low, port)          \
    state = state + high;                         \
    MIX(state, ^, >>, HASH_HIGH_RIGHT)            \
    MIX(state, +, <<, HASH_HIGH_LEFT)             \
    state = state ^ low;                          \
    MIX(state, ^, >>, HASH_LOW_RIGHT)             \
    MIX(state, +, <<, HASH_LOW_LEFT)              \
    state = state ^ (bit<64>)port;                \
    MIX(state, +, <<, HASH_PORT_LEFT)             \
    MIX(state, ^, >>, HASH_PORT_RIGHT)            \
    MIX(state, +, <<, HASH_SPREAD_LEFT)           \
    MIX(state, ^, >>, HASH_SPREAD_RIGHT)          \
    MIX(state, +, <<, HASH_LAST_LEFT)             \
    MIX(state, ^, >>, HASH_LAST_RIGHT)
