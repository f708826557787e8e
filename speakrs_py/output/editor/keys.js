// The keyboard.

function command({ key, shiftKey, ctrlKey, metaKey, target }) {
  const letter = key.toLowerCase();
  if (ctrlKey || metaKey)
    return { z: shiftKey ? redo : undo, y: redo, s: () => save("json") }[letter];
  if (/^[1-9]$/.test(key)) return () => give([...draft.speakers.keys()][key - 1]);
  const across = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (across && target === audio) return null; // the player's own arrows seek
  if (across && target.id === "pan") return () => showView(view.start + (across * view.span) / 4);
  if (across) return () => step("turn", target.row?.turns ?? draft.turns, across);
  const down = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (down && target !== audio && draft.lines.length) return () => stepLine(target.line, down);
  if (key === "Enter" && !target.matches("button, audio")) return () => playAgain(target);
  return {
    " ": () => (audio.paused ? resume() : audio.pause()),
    n: () => nextDoubt(shiftKey ? -1 : 1),
    "+": () => zoom(1 / 3),
    "=": () => zoom(1 / 3),
    "-": () => zoom(3),
    "?": () => byId("keys").showModal(),
  }[letter];
}

function stepLine(focused, direction) {
  if (!focused) return step("line", draft.lines, direction);
  pick({ line: draft.lines[draft.lines.indexOf(focused) + direction] ?? focused });
}

function playAgain({ line, row }) {
  if (line) pick({ line });
  else if (row && !row.turns.includes(selection.turn)) step("turn", row.turns, 1);
  else if (selection.turn ?? selection.line) pick(selection);
}

// Space pauses wherever the focus is, so it must not reach a button or the player as well.
for (const type of ["keydown", "keyup"]) {
  addEventListener(
    type,
    (event) => {
      const action = !event.altKey && !document.querySelector("dialog[open]") && command(event);
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "keydown") action();
    },
    { capture: true },
  );
}
byId("show-keys").onclick = () => byId("keys").showModal();
