// The fields of the set-up. They come from the schema of the campaign file, so a key that is new there
// appears under More.

const NUMBER_KEYS = ["low", "high", "step", "log", "type", "fidelity"];
const CHOICE_KEYS = ["choices", "retired", "descriptors"];

/** One setting, goal or limit. Its usual fields are in view, and so is any other that is in use. */
function entry(keys) {
  const [kind, name] = keys;
  const values = valueAt(keys);
  const hasChoices = values.choices != null;
  const usual = {
    parameters: hasChoices ? ["choices", "baseline"] : ["low", "high", "step", "baseline"],
    objectives: [
      values.target !== undefined && "target",
      Object.keys(entriesOf(kind)).length > 1 && "weight",
    ],
    outcomes: ["min", "max"],
  }[kind];
  const unfit = kind === "parameters" ? (hasChoices ? NUMBER_KEYS : CHOICE_KEYS) : [];
  const fields = setup.schema[kind].filter(
    ({ key }) => ![...unfit, "type", "direction", "target"].includes(key) || usual.includes(key),
  );
  const rare = fields.filter(({ key }) => !usual.includes(key));
  const inUse = rare
    .filter(({ key }) => values[key] != null)
    .map(({ label }) => label.toLowerCase());
  const control = (each) => schemaField([...keys, each.key], each);
  const hasMistake = setup.mistakes.some(
    ({ at }) => at[1] === name && rare.some(({ key }) => key === at[2]),
  );
  return h(
    ".entry",
    { key: name, role: "group", "aria-label": name },
    h("h4", name),
    h(
      ".fields",
      kind === "parameters" && kindField(keys),
      kind === "objectives" && goalField(keys),
      fields.filter(({ key }) => usual.includes(key)).map((each) => control({ ...each, hint: "" })),
    ),
    removeButton(`Remove ${name}`, () =>
      kind === "parameters" ? giveRole(name, null) : put(keys, undefined),
    ),
    messagesAt(
      keys,
      fields.map(({ key }) => key),
    ),
    h(
      "details",
      { open: hasMistake || undefined },
      h("summary", inUse.length ? `More: ${inUse.join(", ")}` : "More"),
      h(".fields.rare", rare.filter(({ isForPrograms }) => !isForPrograms).map(control)),
      kind !== "parameters" &&
        h(
          "details",
          { open: hasMistake || undefined },
          h("summary", "If a program gives it, under upswing run"),
          h(".fields.rare", rare.filter(({ isForPrograms }) => isForPrograms).map(control)),
        ),
    ),
  );
}

function kindField(keys) {
  const values = valueAt(keys);
  const column = setup.survey?.columns.find(({ name }) => name === keys[1]);
  const change = (kind) => {
    const numbers = (values.choices ?? []).filter(isNumber);
    for (const key of kind === "choices" ? NUMBER_KEYS : [...CHOICE_KEYS, "type"])
      put([...keys, key], undefined);
    if (kind === "choices") put([...keys, "choices"], column?.levels ?? []);
    if (kind === "int") put([...keys, "type"], "int");
    if (numbers.length)
      Object.assign(values, { low: Math.min(...numbers), high: Math.max(...numbers) });
  };
  const kinds = [
    ["float", "Number"],
    ["int", "Whole number"],
    ["choices", "Choices"],
  ];
  return field("Kind", menu(values.choices ? "choices" : (values.type ?? "float"), kinds, change));
}

function goalField(keys) {
  const { direction, target } = valueAt(keys);
  const change = (goal) => {
    put([...keys, "direction"], goal === "target" ? undefined : goal);
    put([...keys, "target"], goal === "target" ? null : undefined);
  };
  const goals = [
    ["maximize", "As high as possible"],
    ["minimize", "As low as possible"],
    ["target", "Close to a target"],
  ];
  const goal = target === undefined ? direction?.toLowerCase().replace("mise", "mize") : "target";
  return field("Goal", menu(goal, goals, change));
}

/** The field for one key of the schema. */
function schemaField(keys, { key, kind, label, hint, options, default: usual }) {
  const value = valueAt(keys);
  // An empty target stays, since it is what says that the goal is one.
  const take = (typed) => put(keys, key === "target" ? (typed ?? null) : typed);
  const messages = messagesAt(keys);
  const props = { "aria-invalid": messages.length > 0 || null };
  const controls = {
    number: () => numberBox(value, take, props),
    text: () => textBox(value, take, props),
    switch: () => tickBox(value ?? usual, (isOn) => take(isOn === usual ? undefined : isOn)),
    list: () =>
      listBox(value, (list) => take(list.length || key === "choices" ? list : undefined), props),
    options: () => menu(value ?? usual, plainOptions(options), take),
    range: () => rangeBoxes(value, take),
    file: () => fileBoxes(value, take),
    value: () => {
      const choices = key === "baseline" && valueAt([...keys.slice(0, -1), "choices"]);
      if (choices) return menu(value, [[undefined, ""], ...plainOptions(choices)], take);
      return value instanceof Object
        ? h("code", JSON.stringify(value))
        : numberBox(value, take, props);
    },
  };
  return h(
    ".field",
    { key, class: `of-${kind}` },
    h("label", h("span", label), controls[kind]()),
    hint && h("small", hint),
    messages,
  );
}

function rangeBoxes(ends = ["-inf", "inf"], take) {
  const box = (label, k) => {
    const open = ["-inf", "inf"];
    const change = (typed) => {
      const changed = ends.with(k, typed ?? open[k]);
      take(changed.every((end, j) => end === open[j]) ? undefined : changed);
    };
    const props = { "aria-label": `Possible values, ${label}`, placeholder: label };
    return numberBox(ends[k] === open[k] ? "" : ends[k], change, props);
  };
  return h(".pair", ["from", "to"].map(box));
}

/** A file of the folder, and the worksheet or the study in it. */
function fileBoxes(file, take) {
  const names = [...new Set([...setup.files, file?.source].filter(Boolean))];
  const part = /\.xlsx$/i.test(file?.source)
    ? "sheet"
    : /\.(db|sqlite3?)$/i.test(file?.source) && "study";
  const choose = (source) => take(source && { source });
  return h(
    ".pair",
    menu(file?.source, [[undefined, ""], ...plainOptions(names)], choose),
    part &&
      textBox(file[part], (name) => take({ ...file, [part]: name }), {
        placeholder: part,
        "aria-label": part,
      }),
  );
}

function relatedFields() {
  const files = setup.sections.related ?? [];
  const line = (file, k) => {
    const take = (chosen) =>
      put(["related"], chosen ? files.toSpliced(k, 1, chosen) : files.toSpliced(k, 1));
    const hint =
      k === files.length && "A table or a study that is like this one, and teaches the model.";
    return [field("Related results", fileBoxes(file, take), hint), messagesAt(["related", k])];
  };
  return h(".fields.rare", [...files, undefined].map(line));
}

function wordFields(words) {
  const line = (word) => {
    const keys = ["result_words", word];
    const meaning = valueAt(keys);
    const kind = meaning === undefined || ["unmeasured", "failed"].includes(meaning) ? meaning : 0;
    const kinds = [
      [0, "A number"],
      ["unmeasured", "Not measured"],
      ["failed", "The experiment failed"],
      [undefined, "Not said"],
    ];
    const boxes = [
      menu(kind, kinds, (chosen) => put(keys, chosen)),
      kind === 0 &&
        numberBox(meaning, (typed) => put(keys, typed ?? ""), {
          "aria-label": `The number for ${word}`,
        }),
    ];
    return [field(`“${word}” means`, h(".pair", boxes)), messagesAt(keys).slice(0, 1)];
  };
  return h(".fields.rare", words.map(line));
}
