// The timeline: a row for each speaker under a ruler, and the part of the recording that they show.

const NARROWEST_VIEW_S = 2;
const CLICK_REACH_PX = 5;
const DRAG_PX = 6;
const LABEL_PX = 60;
const TICKS_S = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 28800, 43200, 86400,
];

const whole = Math.max(duration, 0.001);
const view = { start: 0, span: whole };
const rows = new Map(); // by name
const shareOfView = (time) => (time - view.start) / view.span;
const inView = (time) => time >= view.start && time <= view.start + view.span;

function showRows() {
  for (const [name, row] of rows) {
    if (draft.speakers.has(name)) continue;
    sight.unobserve(row.canvas);
    row.element.remove();
    rows.delete(name);
  }
  for (const name of draft.speakers.keys()) (rows.get(name) ?? addRow(name)).turns = [];
  for (const turn of draft.turns) rows.get(turn.speaker).turns.push(turn);
  const total = sum(draft.turns.map(lengthOf)) || 1;
  [...draft.speakers].forEach(([name, { colour }], at) => {
    const row = Object.assign(rows.get(name), { colour });
    const talk = sum(row.turns.map(lengthOf));
    row.share.textContent = `${Math.round((100 * talk) / total)}% · ${shortClock(talk)}`;
    row.element.style.setProperty("--colour", colour);
    const there = byId("rows").children[at];
    if (there !== row.element) there.before(row.element);
  });
  showView(view.start);
}

function addRow(name) {
  const element = add(byId("rows"), "div", "row");
  const label = add(element, "div", "speaker");
  const button = Object.assign(add(label, "button", "name", name), {
    title: "Rename or merge",
    onclick: () => askToRename(name),
  });
  const track = add(element, "div", "track");
  const row = {
    element,
    button,
    track,
    share: add(label, "span", "share"),
    canvas: add(track, "canvas"),
  };
  Object.assign(row.canvas, {
    row,
    tabIndex: 0,
    ariaLabel: `Turns of ${name}`,
    onclick(event) {
      if (dragged) return;
      const turn = turnAt(row, event);
      if (turn) pick({ turn });
      else playFrom(timeAt(event.clientX));
    },
    onmousemove(event) {
      const turn = turnAt(row, event);
      this.title = turn ? described(turn) : shortClock(timeAt(event.clientX));
    },
  });
  sight.observe(row.canvas);
  rows.set(name, row);
  return row;
}

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.row.visible = isIntersecting;
    if (isIntersecting) drawRow(target.row);
  }
});

// A column is as tall as the share of its time in which the speaker talks, so that ten hours show
// who held the floor, not a solid bar for everyone. What is doubtful is pale, under a mark.
function drawRow({ canvas, colour, turns }) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
  const [talk, doubt] = [new Float32Array(width), new Float32Array(width)];
  for (const turn of turns) {
    let [left, right] = [turn.start, turn.end].map(
      (time) => clamp(shareOfView(time), 0, 1) * width,
    );
    if (right <= left) continue;
    if (right - left > 2) [left, right] = [Math.round(left), Math.round(right)]; // square edges
    for (let x = Math.floor(left); x < right; x++) {
      const share = Math.min(right, x + 1) - Math.max(left, x);
      talk[x] += share;
      if (isDoubtful(turn)) doubt[x] += share;
    }
  }
  const pen = canvas.getContext("2d");
  const mark = Math.round(3 * devicePixelRatio);
  pen.fillStyle = colour;
  talk.forEach((share, x) => {
    if (!share) return;
    pen.globalAlpha = 1 - (0.6 * doubt[x]) / share;
    pen.fillRect(x, height, 1, -(height - 2 * mark) * (0.15 + 0.85 * share));
  });
  pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--doubt");
  doubt.forEach((share, x) => {
    pen.globalAlpha = Math.min(1, Math.sqrt(share));
    if (share) pen.fillRect(x, mark / 2, 1, mark);
  });
}

function drawRuler() {
  const ruler = byId("ruler");
  const pixels = (seconds) => (seconds * ruler.clientWidth) / view.span;
  const step = TICKS_S.find((seconds) => pixels(seconds) > 1.3 * LABEL_PX) ?? view.span / 2;
  const times = [];
  const last = view.start + view.span;
  for (let time = Math.ceil(view.start / step) * step; pixels(last - time) > LABEL_PX; time += step)
    times.push(time);
  ruler.replaceChildren();
  for (const time of times.length ? times : [view.start]) {
    add(ruler, "span", "", shortClock(time)).style.left = `${100 * shareOfView(time)}%`;
  }
}

function drawMarks() {
  const span = selection.turn ?? selection.line;
  const place = (name, share) => byId("rows").style.setProperty(name, `${100 * share}%`);
  place("--playhead", shareOfView(audio.currentTime));
  for (const [name, { track }] of rows) track.classList.toggle("selected", name === span?.speaker);
  if (!span) return;
  place("--from", shareOfView(span.start));
  place("--width", lengthOf(span) / view.span);
}

function showView(start, span = view.span) {
  Object.assign(view, { span, start: clamp(start, 0, whole - span) });
  Object.assign(byId("pan"), { max: whole - span, value: view.start, disabled: span >= whole });
  drawRuler();
  drawMarks();
  for (const row of rows.values()) if (row.visible) drawRow(row);
}

function bringIntoView(time) {
  if (!inView(time)) showView(time - view.span / 10);
}

function zoom(factor, around) {
  around ??=
    audio.currentTime && inView(audio.currentTime) ? audio.currentTime : view.start + view.span / 2;
  const span = Math.min(Math.max(view.span * factor, NARROWEST_VIEW_S), whole);
  showView(around - shareOfView(around) * span, span);
}

const secondsIn = (pixels) => (pixels * view.span) / byId("ruler").clientWidth;
const timeAt = (x) =>
  view.start + secondsIn(Math.max(0, x - byId("ruler").getBoundingClientRect().left));

function turnAt(row, { clientX }) {
  const pointer = instant(timeAt(clientX));
  const turn = nearest(row.turns, pointer);
  return turn && -overlap(turn, pointer) <= secondsIn(CLICK_REACH_PX) ? turn : undefined;
}

// One pointer drags the view along, and two pinch it.
const pointers = new Map();
let dragged = false;
byId("rows").onpointerdown = ({ pointerId, x, y, button }) => {
  if (button === 0) pointers.set(pointerId, { x, y });
  dragged = pointers.size > 1;
};
onpointerup = onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
onpointermove = ({ pointerId, x, y }) => {
  const before = pointers.get(pointerId);
  if (!before || !(dragged ||= Math.abs(x - before.x) > DRAG_PX)) return;
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const apart = (pointer) =>
    Math.max(DRAG_PX, Math.hypot(pointer.x - other.x, pointer.y - other.y));
  if (other) zoom(apart(before) / apart({ x, y }), timeAt(other.x));
  else showView(view.start - secondsIn(x - before.x));
  pointers.set(pointerId, { x, y });
};
byId("timeline").addEventListener(
  "wheel",
  (event) => {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 200), timeAt(event.clientX));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
      showView(view.start + secondsIn(sideways));
    else return;
    event.preventDefault();
  },
  { passive: false },
);
byId("zoom-in").onclick = () => zoom(1 / 3);
byId("zoom-out").onclick = () => zoom(3);
byId("zoom-all").onclick = () => zoom(Infinity);
byId("pan").oninput = ({ target }) => showView(target.valueAsNumber);
new ResizeObserver(() => showView(view.start)).observe(byId("ruler"));
