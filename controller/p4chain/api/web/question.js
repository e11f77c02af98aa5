// What the session search and the explain box have in common.

import { read } from "./api.js";
import { show } from "./dom.js";
import { empty, showProblem } from "./widgets.js";

const PATIENCE_SECONDS = 30;

/** `ask` asks `path`, and shows the answer in `results` or the problem beside `input`. */
export function asker(path, { input, problemBox, results }) {
  let latest = 0;
  const ask = async (query, showAnswer) => {
    const own = ++latest;
    results.setAttribute("aria-busy", true);
    const [outcome] = await Promise.allSettled([read(path, query, PATIENCE_SECONDS)]);
    // A slow answer must not replace that of a later question.
    if (own !== latest) return;
    results.removeAttribute("aria-busy");
    showProblem(problemBox, input, outcome.reason);
    showAnswer(outcome.value);
  };
  /** Also drops an answer that is on its way. */
  const forget = (why) => {
    if (!latest) return;
    latest += 1;
    results.removeAttribute("aria-busy");
    showProblem(problemBox, input);
    show(results, empty(why));
  };
  return { ask, forget };
}
