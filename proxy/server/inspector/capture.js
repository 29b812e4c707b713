// Draws a captured request: how it ended, its answer, and the verdict on each of its pages.

const ACCEPTED = ["agrees", "blank"]; // A page with any other verdict needs a look.

// `showPage` is called with the number of a page whose picture the user asks for.
function showCapture(id, { time, route, record, reply, reply_is_cut, answer, media_is_redacted }, showPage) {
  const retries = record.retries?.map(({ cause, count, pages }) => `${cause} ×${count}${pages ? ` (page ${pages})` : ""}`);
  const verdicts = Object.entries(record.verdicts ?? {}).map(([verdict, { count, pages }]) => `${count} ${verdict}${pages ? ` (page ${pages})` : ""}`);
  const facts = {
    Request: `${id} · ${route} · ${new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "long" })}`,
    Outcome: [record.status, record.error, record.finish_reason].filter(Boolean).join(" · "),
    Fixes: record.fixes?.join(", "),
    Retries: retries?.join(", "),
    Verdicts: verdicts.join(", "),
    Media: media_is_redacted && "A media URL was kept without its credentials, so fetching it may fail below.",
  };
  const rows = Object.entries(facts).filter(([, value]) => value).flatMap(([name, value]) => [element("dt", "faint", name), element("dd", "", value)]);
  const pages = pageEntries(reply);
  const letters = pages.length ? [...answer] : []; // The proxy's offsets count code points.
  // A page number would select that page of every document.
  const isOneDocument = new Set(pages.map((page) => page.param)).size === 1 && pages.length > 1;
  const whole = element("details", "", element("summary", "", reply_is_cut ? "Answer · only its beginning was kept" : "Answer"), element("pre", "", shortened(answer)));
  whole.open = !pages.length;
  showIn("capture", element("h2", "", "Captured request"), element("dl", "", ...rows), ...pages.map((page) => pageRow(page, letters, isOneDocument && showPage)), whole);
}

// The reply is one object or a stream of events. A stream that broke off has only the entries that came with each page.
function pageEntries(reply) {
  const messages = reply.startsWith("{") ? [reply] : reply.split("\n").filter((line) => line.includes('"vlm_proxy"')).map((line) => line.replace(/^data:/, ""));
  const notes = messages.map((message) => {
    try {
      const body = JSON.parse(message);
      return body.vlm_proxy ?? body.response?.vlm_proxy;
    } catch {
      return undefined; // The capture's limit on size has cut it.
    }
  });
  return notes.findLast((note) => note?.pages)?.pages ?? notes.map((note) => note?.page).filter(Boolean);
}

function pageRow({ param, page, slice, start, end, verdict, reasons = [], error, attempts, turned }, letters, showPage) {
  const outcome = verdict ?? (error ? "failed" : "unchecked");
  const notes = [slice && `slice ${slice}`, attempts > 1 && `${attempts} attempts`, turned && `turned by ${turned}°`, !showPage && param].filter(Boolean);
  const kind = ACCEPTED.includes(outcome) ? "good" : { unchecked: "faint", failed: "bad" }[outcome] ?? "warning";
  const title = element("summary", "", page ? `Page ${page} ` : "Image ", element("b", kind, outcome), element("span", "faint", notes.map((note) => ` · ${note}`).join("")));
  const row = element("details", "page", title);
  row.open = kind === "warning" || kind === "bad";
  const own = letters.slice(start, end);
  row.append(...[...reasons, ...(error ? [error] : [])].map((reason) => reasonLine(reason, own)));
  if (own.length) row.append(element("pre", "", ...marked(own, reasons)));
  if (showPage && page) row.append(button("", `Show page ${page}`, () => showPage(page), "Show this page"));
  return row;
}

function reasonLine({ code, message, expected, start = 0, end = 0 }, letters) {
  const quoted = (label, text) => (text ? [` ${label}: `, element("q", "", text)] : []);
  const written = abbreviated(letters.slice(start, end).join(""));
  return element("p", "", element("code", "", code), ` ${message}`, ...quoted("In the answer", written), ...quoted("On the page", expected));
}

// Returns the page's text, with a mark on each stretch that a reason points to.
function marked(letters, reasons) {
  const pieces = [];
  let done = 0;
  for (const { start, end } of reasons.filter((reason) => reason.end > reason.start).toSorted((a, b) => a.start - b.start)) {
    if (end <= done) continue;
    pieces.push(letters.slice(done, start).join(""), element("mark", "", letters.slice(Math.max(done, start), end).join("")));
    done = end;
  }
  return [...pieces, letters.slice(done).join("")];
}
