// Saving. Python has cut and timed the words' cues, and gives the patterns that keep text from being
// markup. What is left depends on the edits, and a test holds it to what `render` writes.

const FLICKER_S = 0.1;

const pattern = (name) => new RegExp(given.patterns[name], "gu");
const [UNWRITABLE, SRT_MARKUP] = [pattern("unwritable"), pattern("srt_markup")];
const oneLine = (text) => text.replace(UNWRITABLE, " ");
const escaped = (text) =>
  text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);
const caption = ({ speaker, text }) => oneLine(text ? `${speaker}: ${text}` : speaker);
const hasWords = "transcript" in given.result;

function clock(time, point = ".") {
  const ms = Math.max(0, Math.round(time * 1000));
  const parts = [ms / 3600e3, (ms / 60e3) % 60, (ms / 1e3) % 60].map(Math.floor);
  return parts.map((part) => padded(part)).join(":") + point + padded(ms % 1000, 3);
}

// A word that opens a cue has its times. Where an edit has split a cue, its parts share them.
function wordCues(lines) {
  const cues = [];
  for (const line of lines) {
    for (const words of runs(line.words, (_, word) => !word.cue)) {
      const [cue, before] = [lineOf(line, words), cues.at(-1)];
      if (words[0].cue) [cue.start, cue.end] = words[0].cue;
      else [cue.end, before.end] = [before.end, cue.start];
      cues.push(cue);
    }
  }
  for (const cue of cues) cue.end = Math.max(cue.end, cue.start + given.shortest_cue_s / 2);
  return cues;
}

// As subtitles.py's. These depend on who speaks, so they cannot be made beforehand.
function turnCues(turns) {
  const shortest = given.shortest_cue_s;
  const alone = turns.every((turn, at) => !at || turns[at - 1].end <= turn.start);
  const [cues, latest] = [[], new Map()];
  for (let { start, end, speaker } of turns) {
    if (alone && end - start < FLICKER_S) continue;
    start = Math.min(start, Math.max(0, duration - shortest));
    const before = latest.get(alone || speaker);
    if (before && start < before.end) {
      if (before.speaker === speaker) before.end = Math.max(end, before.end);
      if (before.speaker === speaker || before.end > end + shortest) continue;
      start = before.end;
    }
    cues.push({ start, end: Math.max(end, start + shortest), speaker });
    latest.set(alone || speaker, cues.at(-1));
  }
  return cues;
}

const cuesOf = ({ turns, lines }) => (hasWords ? wordCues(lines) : turnCues(turns));
const timing = ({ start, end }, point) => `${clock(start, point)} --> ${clock(end, point)}`;
const paragraph = (span) => `[${clock(span.start)} - ${clock(span.end)}] ${caption(span)}\n`;
const fields = (object, ...keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));

const WRITERS = {
  json(draft) {
    const names = [...draft.speakers.keys()];
    const byName = (read) => Object.fromEntries(names.map((name) => [name, read(name)]));
    const edited = {
      ...given.result,
      speakers: names,
      talk_time: byName((name) => thousandths(talkTime(draft, name))),
      turns: draft.turns,
      exclusive_turns: draft.exclusive,
      similarities: byName((name) => draft.speakers.get(name).similarity),
      embeddings: byName((name) => draft.speakers.get(name).embedding),
      transcript: draft.lines.map((line) => ({
        ...fields(line, "start", "end", "speaker", "text"),
        words: line.words.map((word) => fields(word, "start", "end", "word")),
      })),
    };
    return `${JSON.stringify(fields(edited, ...Object.keys(given.result)))}\n`;
  },
  txt({ turns, lines }) {
    if (!hasWords) return turns.map(paragraph).join("");
    const wordsOf = (run) => run.flatMap((line) => line.words);
    const speeches = runs(lines, (a, b) => a.speaker === b.speaker);
    return speeches.map((run) => paragraph(lineOf(run[0], wordsOf(run)))).join("\n");
  },
  srt(draft) {
    const text = (cue) => caption(cue).replace(SRT_MARKUP, "$&\u2060");
    const block = (cue, at) => `${at + 1}\n${timing(cue, ",")}\n${text(cue)}\n\n`;
    return cuesOf(draft).map(block).join("");
  },
  vtt(draft) {
    const voice = (cue) => `<v ${escaped(oneLine(cue.speaker))}>`;
    const block = (cue) => `${timing(cue)}\n${voice(cue)}${escaped(caption(cue))}\n\n`;
    return `WEBVTT\n\n${cuesOf(draft).map(block).join("")}`;
  },
};

// Only the JSON can be opened again, so only it counts as keeping the edits.
function save(format) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(
    new Blob([WRITERS[format](draft)], { type: "application/octet-stream" }),
  );
  link.download = `${given.result.file}.${format}`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60e3, link.href);
  if (format === "json") savedDraft = draft;
  showSaved();
  notify(
    draft === savedDraft
      ? `Saved ${link.download}`
      : `Saved ${link.download}. To work on it again later, save the JSON too`,
  );
}

for (const format of Object.keys(WRITERS)) byId(`save-${format}`).onclick = () => save(format);
