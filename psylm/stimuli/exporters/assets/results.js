// Keeping a participant's results safe: in the browser while they read, and then wherever PLAN.results says.
"use strict";

// The browser's database. Where it is switched off or full, the experiment runs without a backup.
const backups = (() => {
  const answer = (request) =>
    new Promise((resolve, reject) => {
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  const database = (async () => {
    // JATOS serves every run from a path of its own.
    const place = PLAN.results === "jatos" ? "jatos" : location.pathname.replace(/index\.html$/, "");
    const request = indexedDB.open(`psylm ${place} ${PLAN.id}`);
    request.onupgradeneeded = () => request.result.createObjectStore("runs", { keyPath: "subject" });
    return answer(request);
  })().catch(() => undefined);
  const ask = (method, value) =>
    database
      .then((open) => open && answer(open.transaction("runs", "readwrite").objectStore("runs")[method](value)))
      .catch(() => undefined);
  return { load: (subject) => ask("get", subject), all: () => ask("getAll"), save: (run) => ask("put", run) };
})();

function fileName(run) {
  return `${run.subject.replace(/[^\p{L}\p{N}-]/gu, "-").slice(0, 60)}_${run.session}.json`;
}

function download(run) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([run.results], { type: "application/json" }));
  link.download = fileName(run);
  link.click();
}

async function upload(run) {
  if (PLAN.results === "jatos") return jatos.submitResultData(run.results);
  const response = await fetch(PLAN.results, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: run.results,
    redirect: "error", // a redirected POST arrives without its body, and would pass for a success
    signal: AbortSignal.timeout(60000),
  });
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
}
