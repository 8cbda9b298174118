"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const tabs = [...document.querySelectorAll("#steps button")];
const byId = (id) => document.getElementById(id);
const LINES_AT_FIRST = 1500;
const DIFF_CLASSES = { "+": "added", "-": "removed", "@": "gap" };
let chosen = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// The numbers of the payload's pieces after a step; -1 is the start.
function piecesAfter(number) {
  const chain = [];
  for (; number >= 0; number = data.steps[number].base) chain.push(data.steps[number]);
  let pieces = data.start.slice();
  for (const step of chain.reverse()) {
    for (const [position, removed, added] of step.splices) {
      if (added.length < 1000) pieces.splice(position, removed, ...added); // a call takes only so many arguments
      else pieces = pieces.slice(0, position).concat(added, pieces.slice(position + removed));
    }
  }
  return pieces;
}

// Lines are [text, class]. A run of one class is one element, which keeps long listings quick.
function showLines(box, lines, limit = Infinity) {
  const runs = [];
  for (const [text, className] of lines.slice(0, limit)) {
    if (runs.at(-1)?.className === className) runs.at(-1).texts.push(text);
    else runs.push({ className, texts: [text] });
  }
  box.replaceChildren();
  for (const run of runs) box.append(element("div", run.texts.join("\n"), run.className));
  if (lines.length > limit) {
    const more = element("button", `Show all ${lines.length} lines`);
    more.onclick = () => {
      showLines(box, lines);
      box.focus();
    };
    box.append(more);
  }
}

function showNest(number, step) {
  const fresh = new Set(step?.splices.flatMap((splice) => splice[2]));
  const box = byId("nest");
  showLines(box, piecesAfter(number).flatMap((id) => data.nests[id].map((text) => [text, fresh.has(id) ? "added" : ""])));
  box.scrollTop = (box.querySelector(".added")?.offsetTop ?? 0) - 40;
}

function showHandles(step) {
  const rows = (step?.handles ?? []).flatMap((id) => {
    const [name, total, ops] = data.handles[id];
    const rest = total > ops.length ? [`and ${total - ops.length} more`] : total ? [] : ["no ops"];
    return [element("dt", name), ...ops.map((op) => element("dd", op)), ...rest.map((text) => element("dd", text, "quiet"))];
  });
  byId("handles").replaceChildren(...(rows.length ? rows : [element("dd", "none", "quiet")]));
}

function showIr(step) {
  const diff = step?.diff.map((line) => [line === "@" ? "⋯" : line, DIFF_CLASSES[line[0]] ?? ""]);
  const lines = diff ?? data.ir.map((line) => [line, ""]);
  byId("ir-title").textContent = step ? "IR diff" : "IR";
  showLines(byId("diff"), lines.length ? lines : [["no change", "gap"]], LINES_AT_FIRST);
  byId("diff").scrollTo(0, 0);
}

function mark(tab, isChosen) {
  tab.setAttribute("aria-selected", isChosen);
  tab.tabIndex = isChosen ? 0 : -1;
}

function choose(position) {
  mark(tabs[chosen], false);
  chosen = Math.max(0, Math.min(position, tabs.length - 1));
  mark(tabs[chosen], true);
  tabs[chosen].focus();
  const step = data.steps[chosen - 1];
  const isEnd = chosen === tabs.length - 1;
  byId("title").textContent = tabs[chosen].firstElementChild.textContent;
  byId("ir").hidden = isEnd;
  byId("findings").hidden = !isEnd;
  showNest(isEnd ? data.end : chosen - 1, step);
  showHandles(isEnd ? data.steps[data.end] : step);
  if (!isEnd) showIr(step);
}

tabs.forEach((tab, position) => {
  mark(tab, false);
  tab.onclick = () => choose(position);
});
document.addEventListener("keydown", (event) => {
  const position = { ArrowUp: chosen - 1, ArrowDown: chosen + 1, Home: 0, End: tabs.length - 1 }[event.key];
  // In a listing, these keys scroll it.
  if (position === undefined || event.altKey || event.ctrlKey || event.metaKey || event.target.closest("main")) return;
  event.preventDefault();
  choose(position);
});
choose(0);
