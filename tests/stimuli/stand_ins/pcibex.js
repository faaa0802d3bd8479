// Runs an exported script against a stand-in for PCIbex that only records commands, and prints the trials in order.
// Usage: node pcibex.js SCRIPT QUERY COUNTER
const [script, search, counter] = process.argv.slice(2);
const trials = [], tables = {}, templates = [];
let sequence;

const COMMANDS = ["css", "center", "print", "log", "wait", "remove", "start", "call", "is", "success"];
function element(type) {
  return (name, ...options) => {
    const made = { type, name, options, commands: [] };
    for (const command of COMMANDS) made[command] = () => (made.commands.push(command), made);
    return Object.defineProperty(made, "test", { value: made });
  };
}

const page = {
  URLSearchParams, crypto, location: { search }, addEventListener() {}, DebugOff() {},
  PennController: { ResetPrefix() {} },
  Sequence: (...labels) => (sequence = labels),
  SetCounter: (label) => trials.push({ label }),
  SendResults: (label) => trials.push({ label }),
  AddTable: (name, text) => (tables[name] = text.trim().split("\n").map((line) => line.split(","))),
  Template: (name, make) => templates.push([name, make]),
  newTrial(label, ...elements) {
    const trial = { label, elements, logged: {}, log: (name, value) => ((trial.logged[name] = `${value}`), trial) };
    trials.push(trial);
    return trial;
  },
};
for (const type of ["Text", "Key", "Timer", "Button", "Function", "Controller"])
  [page[`new${type}`], page[`get${type}`]] = [element(type), element(`old ${type}`)];
page.window = page;
require("vm").runInNewContext(require("fs").readFileSync(script, "utf8"), page);

// As documented: a table's groups are sorted as text, and the counter picks one.
for (const [name, make] of templates) {
  const [header, ...lines] = tables[name];
  const rows = lines.map((cells) => Object.fromEntries(header.map((column, at) => [column, cells[at]])));
  const groups = [...new Set(rows.map((row) => row.group))].sort();
  const running = groups[(page.counterOverride ?? Number(counter)) % groups.length];
  rows.filter((row) => row.group === running).forEach(make);
}
console.log(JSON.stringify(sequence.flatMap((label) => trials.filter((trial) => trial.label === label))));
