// The sources that the monitors have blocked.

import { read } from "./api.js";
import { byId, el, show } from "./dom.js";
import { clock } from "./format.js";
import { empty, table } from "./widgets.js";

const BLOCKS_SHOWN = 100;
const COLUMNS = [
  ["Source", (block) => el("code", block.address), "name"],
  ["Blocked by", (block) => [block.cause, el("small", `${block.chain} › ${block.function}`)], "name"],
  ["Until", (block) => clock(block.until), "number"],
];

/** Gives them too. */
export async function refreshBlocks(hasMonitor) {
  const blocks = hasMonitor ? await read("blocks", { limit: BLOCKS_SHOWN + 1 }) : [];
  byId("blocks-panel").hidden = !hasMonitor;
  show(
    byId("blocks"),
    blocks.length ? table(COLUMNS, blocks.slice(0, BLOCKS_SHOWN)) : empty("No source is blocked."),
    blocks.length > BLOCKS_SHOWN && empty(`These ${BLOCKS_SHOWN} last longest. For all, run: p4chain blocks`),
  );
  return blocks;
}
