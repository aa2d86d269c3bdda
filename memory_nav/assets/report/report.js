const getById = (id) => document.getElementById(id);
const selectAll = (selector) => document.querySelectorAll(selector);
const columns = JSON.parse(getById("frame-data").textContent);
const scrubber = getById("scrubber");
let playbackTimer = null;

function findFrameIndex(frames, time) {
  const index = frames.findIndex((frame) => frame.time >= time);
  return index < 0 ? frames.length - 1 : index;
}

function renderFrame() {
  const { time } = columns[0][scrubber.value];
  getById("time").textContent = `${time.toFixed(1)} s`;
  selectAll(".cursor").forEach((cursor) => cursor.setAttribute("transform", `translate(${time})`));
  columns.forEach((frames, column) => {
    const { image, status, pose } = frames[findFrameIndex(frames, time)];
    const robot = selectAll(".robot")[column];
    selectAll(".frame img")[column].src = image;
    selectAll(".frame figcaption")[column].textContent = pose ? status : `${status} (its place on the map is not known)`;
    robot.style.display = pose ? "" : "none";
    if (pose) robot.setAttribute("transform", `translate(${pose[0]} ${-pose[1]}) rotate(${(-180 / Math.PI) * pose[2]})`);
  });
}

function seekToFrame(index) {
  scrubber.value = index;
  renderFrame();
}

scrubber.addEventListener("input", renderFrame);
getById("play").addEventListener("click", ({ target }) => {
  playbackTimer = playbackTimer ? clearInterval(playbackTimer) : setInterval(() => seekToFrame((+scrubber.value + 1) % columns[0].length), 100);
  target.textContent = playbackTimer ? "Pause" : "Play";
});
selectAll("[data-time]").forEach((link) => link.addEventListener("click", () => seekToFrame(findFrameIndex(columns[0], +link.dataset.time))));
renderFrame();
