// The transcript: a paragraph for each line, in blocks that are built again only when they change.

const BLOCK_LINES = 50;

const transcript = byId("transcript");
const elements = new WeakMap(); // by line
let marked = null; // the element that is highlighted, or was last

function showLines() {
  const focused = transcript.contains(document.activeElement);
  const blockOf = (line) => Math.floor(line.origin / BLOCK_LINES);
  runs(draft.lines, (a, b) => blockOf(a) === blockOf(b)).forEach((lines, at) => {
    const block = transcript.children[at] ?? add(transcript, "div", "block");
    if (lines.length === block.lines?.length && lines.every((line, i) => line === block.lines[i]))
      return;
    block.lines = lines;
    block.replaceChildren(...lines.map((line) => elements.get(line) ?? addLine(block, line)));
  });
  for (const line of draft.lines) {
    const turn = nearest(rows.get(line.speaker)?.turns ?? [], line);
    elements.get(line).classList.toggle("doubtful", isDoubtful(turn));
  }
  const longest = Math.max(7, ...[...draft.speakers.keys()].map((name) => name.length));
  transcript.style.setProperty("--name-width", `${Math.min(longest, 24) * 1.2 + 2}ch`);
  if (!marked?.isConnected)
    moveTabStop(
      elements.get(draft.lines.find((line) => line.origin === (marked?.line.origin ?? 0))),
    );
  if (focused) marked.focus({ preventScroll: true });
}

function addLine(block, line) {
  const element = Object.assign(add(block, "p", "line"), { line, tabIndex: -1 });
  element.style.setProperty("--colour", draft.speakers.get(line.speaker)?.colour ?? "gray");
  add(element, "time", "", shortClock(line.start));
  add(element, "span", "name", line.speaker);
  add(element, "span", "text", line.text).dir = "auto";
  elements.set(line, element);
  return element;
}

// Tab stops at one line, and the arrows reach the others.
function moveTabStop(element) {
  if (!element) return;
  if (marked) {
    marked.tabIndex = -1;
    marked.classList.remove("current");
  }
  marked = Object.assign(element, { tabIndex: 0 });
}

// How many pixels of `element` are in sight.
function inSight(element) {
  const [box, frame] = [element, transcript].map((e) => e.getBoundingClientRect());
  return Math.min(box.bottom, frame.bottom) - Math.max(box.top, frame.top);
}

// Unless `asked`, the transcript stays where it is once the reader has scrolled away.
function markLine(line, asked) {
  const element = elements.get(line);
  if (!element) return marked?.classList.remove("current");
  const follow = asked || (element !== marked && inSight(marked) > 0);
  const focused = transcript.contains(document.activeElement);
  moveTabStop(element);
  element.classList.add("current");
  if (focused) element.focus({ preventScroll: true });
  if (follow && inSight(element) < element.offsetHeight - 1)
    element.scrollIntoView({ block: "center" });
}

transcript.onclick = ({ target }) => {
  const line = target.closest(".line")?.line;
  if (line && getSelection().isCollapsed) pick({ line });
};
