// The controls that edit: naming, giving away the selection, undo and redo.

const CHECKING_VIEW_S = 60; // shows a doubtful turn among its neighbours

let draft = firstDraft(given.result);
let savedDraft = draft;
const [past, future] = [[], []]; // each entry is a draft, its selection, and the edit that left it

function showDraft() {
  showRows();
  showLines();
  showChoices(byId("give"), [...draft.speakers.keys()], give, true);
  add(byId("give"), "button", "", "Someone new…").onclick = askForSomeoneNew;
  const doubts = draft.turns.filter(isDoubtful).length;
  Object.assign(byId("next-doubt"), {
    textContent: doubts ? `${doubts.toLocaleString("en")} to check` : "None to check",
    disabled: !doubts,
    hidden: !given.result.turns.some((turn) => "confidence" in turn),
  });
  byId("summary").textContent = [
    shortClock(duration),
    counted(draft.speakers.size, "speaker"),
    counted(draft.turns.length, "turn"),
  ].join(" · ");
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  showSaved();
}

function showSaved() {
  byId("save-json").classList.toggle("primary", draft !== savedDraft);
}

function showChoices(holder, names, choose, numbered = false) {
  holder.replaceChildren();
  names.forEach((name, at) => {
    const button = Object.assign(add(holder, "button"), {
      speaker: name,
      onclick: () => choose(name),
    });
    button.style.setProperty("--colour", draft.speakers.get(name).colour);
    if (numbered && at < 9) add(button, "kbd", "", at + 1).ariaHidden = "true";
    add(button, "span", "", name);
  });
}

function described({ speaker, start, end, confidence }) {
  const sure = confidence === undefined ? "" : ` · confidence ${confidence.toFixed(2)}`;
  return `${speaker}, ${shortClock(start)} to ${shortClock(end)}${sure}`;
}

function showSelection() {
  const span = selection.turn ?? selection.line;
  const idle = audio.currentTime
    ? `At ${shortClock(audio.currentTime)}`
    : "Click a turn, a line or a name to correct it.";
  // A screen reader must not talk over the recording.
  byId("status").ariaLive = selection.picked ? "polite" : "off";
  const text = span ? `${selection.turn ? "Turn" : "Line"} of ${described(span)}` : idle;
  if (byId("status").textContent !== text) byId("status").textContent = text;
  for (const button of byId("give").children) {
    button.disabled = !span;
    if (button.speaker) button.ariaPressed = String(button.speaker === span?.speaker);
  }
}

// `heir` is who has the selection afterwards.
function commit(edited, edit, heir) {
  past.push({ draft, selection, edit });
  future.length = 0;
  draft = edited;
  showDraft();
  const { turn, line } = selection;
  const heirs = (spans) => ofSpeaker(spans, heir ?? (turn ?? line).speaker);
  if (turn) hold({ turn: nearest(heirs(draft.turns), turn) }, false);
  else if (line)
    hold({ line: heirs(draft.lines).find(({ words }) => words === line.words) }, false);
  else select({}, false);
  notify(edit);
}

function travel(from, to, verb) {
  const entry = from.pop();
  if (!entry) return;
  to.push({ draft, selection, edit: entry.edit });
  draft = entry.draft;
  showDraft();
  select(entry.selection, true);
  notify(`${verb}: ${entry.edit}`);
}
const undo = () => travel(past, future, "Undone");
const redo = () => travel(future, past, "Redone");

function give(to) {
  const { turn, line } = selection;
  const span = turn ?? line;
  if (!span || to === undefined) return;
  const what = `the ${turn ? "turn" : "line"} at ${shortClock(span.start)}`;
  const edit = to === span.speaker ? `Confirmed ${what}` : `Gave ${what} to ${to}`;
  const focused = byId("give").contains(document.activeElement);
  commit(turn ? giveTurn(draft, turn, to) : giveLine(draft, line, to), edit, to);
  if (focused) byId("give").querySelector("[aria-pressed=true]").focus();
}

function nextDoubt(direction) {
  const turns = draft.turns.filter(
    (turn) => isDoubtful(turn) || (selection.picked && turn === selection.turn),
  );
  const wrapped = turns.filter(isDoubtful).at(direction > 0 ? 0 : -1);
  if (!wrapped) return notify("No turn is in doubt");
  if (!step("turn", turns, direction)) pick({ turn: wrapped });
  const { start } = selection.turn;
  if (view.span > 3 * CHECKING_VIEW_S) showView(start - CHECKING_VIEW_S / 3, CHECKING_VIEW_S);
}

// `verb` gives the button's text for a name.
function askForName({ title, name, verb, others, done }) {
  const [dialog, input] = [byId("naming"), byId("new-name")];
  const typed = () => oneLine(input.value).trim().replace(/\s+/g, " ").normalize();
  const finish = (chosen) => {
    dialog.close();
    if (chosen && chosen !== name) done(chosen);
  };
  byId("naming-title").textContent = title;
  byId("merging").hidden = !others.length;
  showChoices(byId("merge"), others, finish);
  input.value = name;
  input.oninput = () => (byId("naming-done").textContent = verb(typed()));
  input.oninput();
  input.form.onsubmit = (event) => {
    event.preventDefault();
    finish(typed());
  };
  dialog.showModal();
  input.select();
}

function askToRename(name) {
  const others = [...draft.speakers.keys()].filter((other) => other !== name);
  askForName({
    title: `Who is ${name}?`,
    name,
    others,
    verb: (to) => (others.includes(to) ? "Merge" : "Rename"),
    done(to) {
      const heir = (selection.turn ?? selection.line)?.speaker === name ? to : undefined;
      commit(
        rename(draft, name, to),
        others.includes(to) ? `Merged ${name} with ${to}` : `Renamed ${name} to ${to}`,
        heir,
      );
      rows.get(to).button.focus();
    },
  });
}

function askForSomeoneNew() {
  audio.pause(); // or the selection would move on while they type
  askForName({ title: "Who says this?", name: "", others: [], verb: () => "Give", done: give });
}

byId("undo").onclick = undo;
byId("redo").onclick = redo;
byId("next-doubt").onclick = () => nextDoubt(1);
byId("naming-cancel").onclick = () => byId("naming").close();
onbeforeunload = (event) => {
  if (draft !== savedDraft) event.preventDefault();
};
showDraft();
showSelection();
