// Asks for the API's token.

import { Problem, hasToken, setToken } from "./api.js";
import { byId } from "./dom.js";
import { showProblem } from "./widgets.js";

/** Ends when one has been given. The next request shows whether it is right. */
export function askForToken(refusal) {
  const [form, input, problemBox] = ["token-form", "token", "token-problem"].map(byId);
  const complain = (detail, fix) => showProblem(problemBox, input, new Problem(401, detail, fix));
  if (hasToken()) complain(refusal.message, refusal.fix);
  else showProblem(problemBox, input);
  setToken("");
  form.hidden = false;
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const given = input.value.trim();
      // Anything else cannot go in a header, which would look like a controller that is down.
      if (!/^[!-~]{1,1024}$/.test(given)) return complain("that is not a token", "a token is one word of ASCII characters");
      setToken(given);
      form.reset();
      form.hidden = true;
      resolve();
    };
  });
}
