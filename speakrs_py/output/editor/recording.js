// Finding the recording, and saying what is wrong with one.

const LENGTH_SLACK_S = 1 + duration / 1000; // decoders disagree on padding
let chosenName = null;

function showProblem(text, canOverrule = false) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
  byId("use-anyway").hidden = !canOverrule;
  byId("choose").classList.toggle("primary", Boolean(text));
  byId("choose").textContent = text ? "Choose the recording…" : "Recording…";
  audio.hidden = Boolean(text);
  if (text) audio.pause();
}

audio.onerror = () => {
  const cause = chosenName
    ? `cannot play ${chosenName}`
    : "cannot find the recording, or cannot play its format";
  showProblem(`This browser ${cause}. WAV, MP3, M4A and FLAC all play.`);
};
// For some MP3 and AAC files the browser only guesses the length, so the user has the last word.
audio.onloadedmetadata = () => {
  if (!Number.isFinite(audio.duration) || Math.abs(audio.duration - duration) <= LENGTH_SLACK_S)
    return;
  const name = chosenName ?? "The linked recording";
  showProblem(
    `${name} lasts ${shortClock(audio.duration)}, but this timeline is of ${shortClock(duration)}.`,
    true,
  );
};
byId("use-anyway").onclick = () => showProblem("");
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  chosenName = file.name;
  showProblem("");
  audio.src = URL.createObjectURL(file);
  target.value = ""; // or choosing the same file again would do nothing
};

if (given.audio) audio.src = given.audio;
else showProblem("This page has no link to its recording.");
