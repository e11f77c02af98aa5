// Where flows run, and the table of the packets that flow entries have finished in each place.

import { byId, el, show } from "./dom.js";
import { brief, counted, percent, whole } from "./format.js";
import { bar, empty, table } from "./widgets.js";

const NAMES = { receiving_core: "receiving core", switch: "P4 switch" };

export const placeLabel = (place) => el(`span.place.${place}`, NAMES[place] ?? place);

export function showCached(rates) {
  const share = (place) => (rates.in > 0 ? Math.min(1, place.rate / rates.in) : NaN);
  const columns = [
    ["Place", (place) => placeLabel(place.name), "name"],
    ["Share", (place) => bar(share(place)), "picture"],
    ["Of all", (place) => percent(share(place)), "number"],
    ["Packets/s", (place) => brief(place.rate), "number"],
    ["Total", (place) => brief(place.total), "number.optional"],
  ];
  const used = rates.places.filter((place) => place.total > 0);
  show(byId("cached"), used.length ? table(columns, used) : empty("No flow entry has finished a packet yet."));
  show(byId("cached-remark"), `${whole(rates.cachedSessions)} of ${counted(rates.sessions, "session")} cached`);
}
