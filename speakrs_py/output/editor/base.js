"use strict";
// What every part uses. The parts are joined into one script, in the order that timeline.py lists.
// Times are in seconds. Users' text reaches the page through textContent only.

const byId = (id) => document.getElementById(id);
const given = JSON.parse(byId("data").textContent);
const { duration } = given.result;

function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

const padded = (number, digits = 2) => String(number).padStart(digits, "0");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const thousandths = (number) => Math.round(number * 1000) / 1000;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

function shortClock(time) {
  const seconds = Math.max(0, Math.round(time));
  const minutes = Math.floor(seconds / 60);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${padded(minutes % 60)}`;
  return `${head}:${padded(seconds % 60)}`;
}

// Neighbours that belong together, as lists.
function runs(items, together) {
  const found = [];
  items.forEach((item, at) =>
    at && together(items[at - 1], item) ? found.at(-1).push(item) : found.push([item]),
  );
  return found;
}

// A span is anything with a start and an end: a turn, a line or a word.
const lengthOf = ({ start, end }) => end - start;
const instant = (time) => ({ start: time, end: time });
// For spans that are apart, this is minus the distance between them.
const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);

// Of one speaker's turns, the one that overlaps `span` most, or else lies nearest to it.
function nearest(turns, span) {
  let low = 0;
  for (let high = turns.length; low < high;) {
    const middle = (low + high) >> 1;
    if (turns[middle].end <= span.start) low = middle + 1;
    else high = middle;
  }
  let best = turns[low - 1];
  for (let at = low; at < turns.length; at++) {
    if (!best || overlap(turns[at], span) > overlap(best, span)) best = turns[at];
    if (turns[at].start > span.end) break;
  }
  return best;
}

let noticeTimer;
function notify(text) {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byId("notice").replaceChildren(), 3500);
}
