const player = document.getElementById("player");

function go(time) {
  if (player) player.currentTime = time;
  show(time);
}

function show(time) {
  for (const cursor of document.querySelectorAll(".cursor")) {
    cursor.setAttribute("x1", time);
    cursor.setAttribute("x2", time);
  }
  const rows = [...document.querySelectorAll("tr[data-start]")];
  const current = rows.find((row) => row.dataset.start <= time && time < row.dataset.end);
  for (const row of rows) row.classList.toggle("current", row === current);
  const parts = current ? current.querySelectorAll(".face img, .time, .words") : [];
  document.getElementById("now").replaceChildren(...[...parts].map((part) => {
    return part.tagName === "IMG" ? part.cloneNode() : Object.assign(document.createElement("span"), { textContent: part.textContent });
  }));
}

for (const curve of document.querySelectorAll("svg.timed")) {
  curve.addEventListener("click", (event) => {
    const box = curve.getBoundingClientRect(), view = curve.viewBox.baseVal;
    go(view.x + (view.width * (event.clientX - box.left)) / box.width);
  });
}
for (const row of document.querySelectorAll("tr[data-start]")) {
  row.querySelector("button").addEventListener("click", () => go(Number(row.dataset.start)));
}
if (player) {
  const fail = () => {
    document.getElementById("unplayable").hidden = false;
    player.hidden = true;
  };
  player.addEventListener("timeupdate", () => show(player.currentTime));
  player.addEventListener("error", fail);
  if (player.error) fail();
}
