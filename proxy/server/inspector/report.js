// Draws the report of /proxy/explain.

const LONGEST_SHOWN = 40_000; // Of a longer text, only the two ends are shown.
const MOST_PLACES = 3; // A fix that is made in more places than this names only the first and the last.

// `places` gives the attachment at each place in the request, so that it can be called by its name.
// `caveats` are the page's own sentences, which come before those of the report.
function showReport({ model, refusal, summary, fixes, images, budget, prompt, request }, places, caveats) {
  const nameOf = (param) => abbreviated(places.get(param)?.name ?? param);
  showIn("problem", ...(refusal ? [element("b", "", `Refused: ${refusal.code}`), element("p", "", refusal.message)] : []));
  $("report").hidden = !budget;
  if (!budget) return;
  $("summary-title").textContent = `${model.name} · profile ${model.profile} on ${model.engine}`;
  const entries = [...caveats, ...summary];
  if (refusal) entries.push("This is what the request would cost as it stands.");
  if (budget.text_is_lower_bound) entries.push(`The text has ${number(prompt.length)} characters. Counting stopped once it had filled the context.`);
  if (!entries.length) entries.push(fixes.length ? "The proxy makes only the changes that are listed under Fixes." : "The proxy changes nothing in this request.");
  $("summary").replaceChildren(...entries.map((entry) => element("li", "", entry)));
  showBudget(budget);
  $("fixes-card").hidden = $("sent-card").hidden = !request;
  $("fixes").replaceChildren(...(fixes.length ? fixRows(fixes, nameOf) : [element("dt", "faint", "None")]));
  $("images-card").hidden = !images.length;
  $("images").replaceChildren(...imageEntries(images, nameOf));
  $("prompt-title").textContent = `Prompt · template: ${model.template}`;
  const pieces = shortened(prompt).split(/(⟦[^⟦⟧]*⟧)/);
  $("prompt").replaceChildren(...pieces.map((piece, index) => (index % 2 ? element("mark", "", piece) : piece)));
  $("sent").textContent = shortened(JSON.stringify(request, withoutData, 2));
}

function shortened(text) {
  if (text.length <= LONGEST_SHOWN) return text;
  const gap = `⟦${number(text.length - LONGEST_SHOWN)} characters are not shown here⟧`;
  return `${text.slice(0, LONGEST_SHOWN / 2)}\n${gap}\n${text.slice(-LONGEST_SHOWN / 2)}`;
}

function withoutData(key, value) {
  const start = key === "url" && typeof value === "string" && /^data:[^,]*,/.exec(value);
  return start ? `${start[0]}[${value.length - start[0].length} characters]` : value;
}

function showBudget(budget) {
  const used = budget.text + budget.images + (budget.answer ?? 0);
  const shares = ["text", "images", "answer"].filter((name) => budget[name]).map((name) => {
    const share = element("div", name);
    share.style.width = `${(100 * budget[name]) / Math.max(used, budget.context ?? 0)}%`;
    return share;
  });
  $("bar").replaceChildren(...shares);
  $("bar").classList.toggle("over", budget.context !== null && used > budget.context);
  const inexact = budget.text_is_lower_bound ? "text, at least" : "text, about";
  const labels = { text: budget.text_is_counted ? "text" : inexact, images: "images", answer: "answer, up to", context: "context" };
  $("legend").replaceChildren(...Object.entries(labels).map(([name, label]) =>
    element("span", "", element("i", name), `${label} `, element("b", "", budget[name] === null ? "unknown" : number(budget[name])))));
}

// One row for each code. Within it, the places where the same was done share a line.
function fixRows(fixes, nameOf) {
  function line([detail, alike]) {
    const names = [...new Set(alike.map((fix) => nameOf(fix.param)))];
    const listed = names.length > MOST_PLACES ? `${names[0]} … ${names.at(-1)} (${names.length} places)` : names.join(", ");
    return element("p", "", element("code", "", listed), `: ${detail}`);
  }
  return [...Map.groupBy(fixes, (fix) => fix.code)].flatMap(([code, ofCode]) => [
    element("dt", "", element("code", "", code)),
    element("dd", "",
      ...[...Map.groupBy(ofCode, (fix) => fix.detail)].map(line),
      ...[...new Set(ofCode.map((fix) => fix.reason))].map((reason) => element("p", "faint", reason))),
  ]);
}
