// Turns two looks at /v1/counters into rates a second.

/** The API ranks rules by their totals, so ask for many more than are shown. */
export const RULES_ASKED_FOR = 1000;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

const keyOf = (item, names) => JSON.stringify(names.map((name) => item[name]));

/** Nothing tells apart two rules with the same text on one line, so they count as one. */
function rulesByIdentity(rules) {
  const merged = new Map();
  for (const rule of rules) {
    const key = keyOf(rule, ["chain", "function", "file", "line", "rule"]);
    const same = merged.get(key);
    merged.set(key, same ? { ...same, packets: same.packets + rule.packets, bytes: same.bytes + rule.bytes } : rule);
  }
  return merged;
}

/** A rate that cannot be known, as on the first look, is NaN. */
export function ratesBetween(earlier, after) {
  const before = earlier ?? after;
  const seconds = after.time > before.time ? after.time - before.time : NaN;
  // A counter that has gone down has started again from 0.
  const rate = (old, now) => (now < old ? now : now - old) / seconds;
  const byName = (key) => {
    const old = new Map(Object.entries(before[key]));
    return Object.entries(after[key]).map(([name, total]) => ({ name, total, rate: rate(old.get(name) ?? 0, total) }));
  };
  const allOf = (key) => sum(byName(key).map((item) => item.rate)) + rate(0, 0);
  const dropsFor = (reason) => {
    const [old, now] = [before, after].map(({ revision, drops = [] }) => ({
      revision,
      rules: [],
      ...drops.find((own) => own.reason === reason),
    }));
    return { meaning: now.meaning, rules: ruleRates(old, now, rate) };
  };
  return {
    in: rate(before.in, after.in),
    out: allOf("out"),
    dropped: allOf("dropped"),
    toCores: rate(before.to_cores, after.to_cores),
    sessions: after.sessions,
    cachedSessions: after.cached_sessions,
    places: byName("cached"),
    ports: byName("out"),
    reasons: byName("dropped").map((reason) => ({ ...reason, ...dropsFor(reason.name) })),
    chains: chainRates(before, after, rate),
    cores: coreRates(before, after, rate),
    rules: ruleRates(before, after, rate),
    hasAllRules: after.rules.length < RULES_ASKED_FOR,
  };
}

function chainRates(before, after, rate) {
  // Drops are listed by position, which means something else in another revision.
  const comparable = before.revision === after.revision ? before.chains : [];
  const earlier = new Map(comparable.map((chain) => [chain.name, chain]));
  return new Map(
    after.chains.map((chain) => {
      const old = earlier.get(chain.name);
      const drops = chain.dropped.map((total, position) => rate(old?.dropped[position], total));
      const edges = [rate(old?.packets, chain.packets)];
      for (const dropped of drops) edges.push(Math.max(0, edges.at(-1) - dropped));
      return [chain.name, { edges, drops }];
    }),
  );
}

function coreRates(before, after, rate) {
  const identity = (core) => keyOf(core, ["switch_port", "core"]);
  const earlier = new Map(before.cores.map((core) => [identity(core), core]));
  return after.cores.map((core) => {
    const old = earlier.get(identity(core));
    const load = Math.min(1, rate(old?.busy_seconds, core.busy_seconds));
    return { ...core, load, rate: rate(old?.packets, core.packets) };
  });
}

function ruleRates(before, after, rate) {
  // Lines move from one revision to the next.
  const isComparable = before.revision === after.revision;
  const earlier = rulesByIdentity(isComparable ? before.rules : []);
  // A rule that a full list left out had an unknown total, not one of 0.
  const unlisted = isComparable && before.rules.length < RULES_ASKED_FOR ? { packets: 0, bytes: 0 } : {};
  return [...rulesByIdentity(after.rules)].map(([key, rule]) => {
    const old = earlier.get(key) ?? unlisted;
    return { ...rule, total: rule.packets, rate: rate(old.packets, rule.packets), bitRate: 8 * rate(old.bytes, rule.bytes) };
  });
}
