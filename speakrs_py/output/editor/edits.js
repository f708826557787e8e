// The edits. Each takes a draft and returns another that shares whatever is unchanged, so undoing
// is keeping the earlier one. Nothing here touches the page.
//
// A draft has `turns`, `exclusive` and `lines` as the JSON has them, and `speakers`: a Map from
// each name to its colour, embedding and similarity.

const TOUCHING_S = 1e-6;
const SNAP_S = 0.5; // how much of a turn may lie beyond a line's words and still go with them
const SLIVER_S = 0.1;

function firstDraft({
  speakers,
  turns,
  exclusive_turns,
  transcript = [],
  embeddings,
  similarities,
}) {
  const [vectors, cosines] = [embeddings, similarities].map(
    (byName) => new Map(Object.entries(byName ?? {})),
  );
  const details = (name, at) => ({
    colour: given.colours[at % given.colours.length],
    embedding: vectors.get(name),
    similarity: cosines.get(name),
  });
  return {
    speakers: new Map(speakers.map((name, at) => [name, details(name, at)])),
    turns,
    exclusive: exclusive_turns,
    lines: transcript.map((line, origin) => ({ ...line, origin })),
  };
}

const ofSpeaker = (spans, name) => spans.filter((span) => span.speaker === name);
const talkTime = (draft, name) => sum(ofSpeaker(draft.turns, name).map(lengthOf));
const isDoubtful = (turn) => turn?.confidence < given.low_confidence;

// Sorted, with the turns of `name` joined where less than `gap` parts them.
function united(turns, name, gap) {
  const kept = [];
  let last = -1;
  for (const turn of turns.toSorted((a, b) => a.start - b.start)) {
    if (turn.speaker !== name) kept.push(turn);
    else if (last >= 0 && turn.start - kept[last].end < gap) kept[last] = joined(kept[last], turn);
    else last = kept.push(turn) - 1;
  }
  return kept;
}

function joined(first, second) {
  const rated = [first, second].filter((turn) => "confidence" in turn && lengthOf(turn));
  const mean =
    sum(rated.map((turn) => turn.confidence * lengthOf(turn))) / sum(rated.map(lengthOf));
  return {
    ...first,
    end: Math.max(first.end, second.end),
    ...(rated.length && { confidence: thousandths(mean) }),
  };
}

// As Diarization.rename: a name that someone has already merges the two.
function rename(draft, from, to) {
  const merging = draft.speakers.has(to);
  const renamed = (spans) =>
    spans.map((span) => (span.speaker === from ? { ...span, speaker: to } : span));
  const turns = (spans) => (merging ? united(renamed(spans), to, TOUCHING_S) : renamed(spans));
  const { colour, embedding } = draft.speakers.get(merging ? to : from);
  const details = {
    colour,
    embedding: merging && embedding ? pooled(draft, [from, to]) : embedding,
  };
  return {
    speakers: new Map(
      [...draft.speakers].map((entry) => ([from, to].includes(entry[0]) ? [to, details] : entry)),
    ),
    turns: turns(draft.turns),
    exclusive: turns(draft.exclusive),
    lines: renamed(draft.lines),
  };
}

function pooled(draft, names) {
  const vectors = names.map((name) => draft.speakers.get(name).embedding);
  const weights = names.map((name, at) => (vectors[at].some(Boolean) ? talkTime(draft, name) : 0));
  return vectors[0].map(
    (_, i) => sum(vectors.map((vector, at) => vector[i] * weights[at])) / (sum(weights) || 1),
  );
}

// Whether a word of `turn`'s speaker is said in that turn, not in another of theirs.
function saidIn(draft, turn) {
  const turns = ofSpeaker(draft.turns, turn.speaker);
  return (word) => nearest(turns, word) === turn;
}

// Words as a line, with the other fields of `line`.
function lineOf(line, words) {
  const text = words
    .map(({ word, unspaced }) => (unspaced ? word : ` ${word}`))
    .join("")
    .trim();
  return {
    ...line,
    start: words[0].start,
    end: words.reduce((end, word) => Math.max(end, word.end), -Infinity),
    text,
    words,
  };
}

// The turn's words go with it, which can split a line.
function giveTurn(draft, turn, to) {
  const moves = saidIn(draft, turn);
  const lines = draft.lines.flatMap((line) => {
    if (line.speaker !== turn.speaker || to === turn.speaker || !line.words.some(moves))
      return line;
    if (line.words.every(moves)) return { ...line, speaker: to };
    const parts = runs(line.words, (a, b) => moves(a) === moves(b));
    return parts.map((words) => lineOf(moves(words[0]) ? { ...line, speaker: to } : line, words));
  });
  return giveTime({ ...draft, lines }, turn.speaker, to, [turn]);
}

// The time in which the line is said goes with it, which can split a turn.
function giveLine(draft, line, to) {
  const others = ofSpeaker(draft.lines, line.speaker).filter(
    (other) => other !== line && overlap(other, line) > -SNAP_S,
  );
  const spare = (start, end) =>
    end - start < SNAP_S && !others.some((other) => overlap(other, { start, end }) > 0);
  const spans = ofSpeaker(draft.turns, line.speaker)
    .filter(
      (turn) => overlap(turn, line) >= Math.min(SLIVER_S, lengthOf(turn) / 2, lengthOf(line) / 2),
    )
    .map(({ start, end }) => ({
      start: spare(start, line.start) ? start : line.start,
      end: spare(line.end, end) ? end : line.end,
    }));
  const lines = draft.lines.map((other) => (other === line ? { ...line, speaker: to } : other));
  return giveTime({ ...draft, lines }, line.speaker, to, spans);
}

// What a person has decided is certain. A speaker who is left with nothing goes.
function giveTime(draft, from, to, spans) {
  const cut = (turn, span) => {
    if (turn.speaker !== from || overlap(turn, span) <= 0) return turn;
    const [start, end] = [Math.max(turn.start, span.start), Math.min(turn.end, span.end)];
    const pieces = [
      { ...turn, end: start },
      { start, end, speaker: to, confidence: 1 },
      { ...turn, start: end },
    ];
    return pieces.filter((piece) => lengthOf(piece) > 0);
  };
  const moved = (turns) =>
    united(
      spans.reduce((all, span) => all.flatMap((turn) => cut(turn, span)), turns),
      to,
      0,
    );
  const [turns, exclusive, speakers] = [
    moved(draft.turns),
    moved(draft.exclusive),
    new Map(draft.speakers),
  ];
  if (!speakers.has(to)) {
    const taken = [...speakers.values()];
    const colour = given.colours.find((c) => !taken.some((other) => other.colour === c));
    speakers.set(to, {
      colour: colour ?? given.colours[taken.length % given.colours.length],
      embedding: taken[0]?.embedding?.map(() => 0),
    });
  }
  if (
    from !== to &&
    ![turns, exclusive, draft.lines].some((spans) => ofSpeaker(spans, from).length)
  )
    speakers.delete(from);
  return { speakers, turns, exclusive, lines: draft.lines };
}
