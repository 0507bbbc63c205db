/** What must hold once the faults have stopped and nothing is pending. */
import { idOf } from "../../src/record/routed.js";
import { savedHistory } from "../../src/storage/data-folder.js";
import { LogIndex } from "../../src/storage/log/log-index.js";
import { LaneRange, laneRanges, logFilesIn } from "../../src/storage/log/range.js";

function demand(condition, message) {
  if (!condition) throw new Error(message);
}

function demandWithin(what, count, least, most = least) {
  demand(count >= least && count <= most, `${what} is ${count}, not from ${least} to ${most}`);
}

/** A Source that resumes must come through whole, whether or not it asked to be told. */
const isOwed = ({ source, acknowledged }) => source === "feed" || acknowledged !== undefined;

export function checkBalance({ sources, destinations }) {
  for (const [id, { received, accepted, filtered, overflow, dead }] of Object.entries(sources)) {
    const parts = [accepted, filtered, overflow, dead];
    demand(Math.min(...parts) >= 0, `${id} has a negative count: ${parts}`);
    demandWithin(`received of ${id}`, received, accepted + filtered + overflow + dead);
  }
  for (const [id, { routed, delivered, pending, dead, evicted }] of Object.entries(destinations)) {
    const parts = [delivered, pending, dead, evicted];
    demand(Math.min(...parts) >= 0, `${id} has a negative count: ${parts}`);
    demandWithin(`routed of ${id}`, routed, delivered + pending + dead + evicted);
  }
}

/**
 * Each Source's Records keep their order, and none overtakes one that was acknowledged before.
 * Returns those that do not.
 */
function lateIn({ id, held }) {
  demand(new Set(held).size === held.length, `${id} has a Record twice: ${held.map(({ n }) => n)}`);
  demand(new Set(held.map((one) => one.id)).size === held.length, `${id} has an id twice`);
  const lanes = {};
  return held.filter(({ n, lane, source, offered, acknowledged }) => {
    lanes[lane] ??= { offered: 0, emit: -1, feed: -1, sensor: -1 };
    const last = lanes[lane];
    if (n <= last[source] || acknowledged < last.offered) return true;
    last[source] = n;
    last.offered = Math.max(last.offered, offered);
    return false;
  });
}

/** A frame that the network holds up can arrive after its sender has evicted its Records. */
function checkOrder({ scenario }, store, [first, ...further]) {
  const late = lateIn(store);
  const mayBeLate = ({ lane }) =>
    further.length > 0 && scenario.lanes[lane].when_full === "drop_oldest";
  const areEvicted = late.every(mayBeLate) && late.length <= first.evicted;
  demand(areEvicted, `${store.id} has ${late.map(({ n }) => n)} out of order`);
}

/** `path` has the Ledger's entry of each Destination on the way to the store, its own last. */
function checkStore(world, store, path, mayEvict) {
  const { model } = world;
  const { id, held } = store;
  const own = path.at(-1);
  const routed = model.records.filter((record) => store.takes(record));
  const owed = routed.filter(isOwed);
  checkOrder(world, store, path);
  const has = new Set(held);
  const missing = owed.filter((record) => !has.has(record) && !store.rejects(record));
  const lost = missing.filter((record) => !mayEvict(record)).map(({ n }) => n);
  demand(lost.length === 0, `${id} lacks the acknowledged Records ${lost}`);
  const evicted = path.reduce((sum, entry) => sum + entry.evicted, 0);
  demandWithin(`what ${id} lacks, with ${evicted} evicted,`, missing.length, 0, evicted);
  demandWithin(`evicted for ${id}`, evicted, 0, routed.filter(mayEvict).length);
  demandWithin(`routed to ${id}`, path[0].routed, owed.length, routed.length);
  // They differ only for Records that were evicted after a write whose outcome was lost.
  demandWithin(`delivered of ${id}`, own.delivered, store.certain.size, held.length);
  demandWithin(`what ${id} holds`, held.length, own.delivered, own.delivered + own.evicted);
  // A torn commit that nobody will repeat is counted, though it was never acknowledged.
  const { damaged = 0, rejected = 0, ...others } = path[0].causes.dead;
  demandWithin(`damaged for ${id}`, damaged, 0, routed.length - owed.length);
  demandWithin(`rejected by ${id}`, rejected, 0, routed.filter(store.rejects).length);
  demand(Object.keys(others).length === 0, `${id} has dead Records: ${Object.keys(others)}`);
}

function checkRobot(world, { sources, destinations, dead_letters }) {
  const { model, scenario } = world;
  const emits = model.records.filter(({ source }) => source === "emit");
  const senses = model.records.filter(({ source }) => source === "sensor");
  const fed = model.records.length - emits.length - senses.length;
  const sensed = sources.sensor.accepted;
  const emitted = sources.emit?.accepted ?? 0;
  const filtered = model.batches.reduce((sum, batch) => sum + batch.filtered, 0);
  demandWithin("accepted of feed", sources.feed.accepted, fed);
  demandWithin("filtered of feed", sources.feed.filtered, filtered);
  demandWithin("accepted of emit", emitted, emits.filter(isOwed).length, emits.length);
  demandWithin("accepted of sensor", sensed, senses.filter(isOwed).length, senses.length);
  for (const id of scenario.hasServer ? ["file", "uplink"] : ["file"]) {
    demandWithin(`routed to ${id}`, destinations[id].routed, fed + emitted + sensed);
  }
  const rejected = destinations.table?.causes.dead.rejected ?? 0;
  const { kept } = dead_letters;
  demandWithin(
    "the number of dead letters",
    kept,
    rejected,
    rejected + (destinations.table?.evicted ?? 0),
  );
}

function checkServer({ destinations: { uplink } }, { sources: { ingest }, destinations }) {
  const { delivered, evicted } = uplink;
  demandWithin("accepted of ingest", ingest.accepted, delivered, delivered + evicted);
  demandWithin("routed to central", destinations.central.routed, ingest.accepted);
  demandWithin("dead on the server", ingest.dead + destinations.central.dead, 0);
}

/**
 * While one Destination's backlog is full, the other gets every live Record. The one that was down
 * has lost its newest under `block`, and its oldest under `drop_oldest`.
 */
export function checkIsolation({ records, down, working, heldMeanwhile, when_full }) {
  const missed = records.filter((one) => !heldMeanwhile.includes(one) && !working.rejects(one));
  demand(missed.length === 0, `${working.id} missed ${missed.map(({ n }) => n)} for ${down.id}`);
  const inOrder = when_full === "drop_oldest" ? records.toReversed() : records;
  // A backlog of one segment may keep a single Record, and the store may reject that one.
  const markOf = (record) => (down.rejects(record) ? "r" : Number(down.held.includes(record)));
  const kept = inOrder.map(markOf).join("");
  const isRight = /^[1r]+0[0r]*$/.test(kept);
  demand(isRight, `under ${when_full}, ${down.id} kept the wrong Records: ${kept}`);
}

/** No segment has been freed past a hold. */
export async function checkHolds({ disk, dir }, { held, ends }) {
  const range = {
    start: 0n,
    end: 2n ** 63n,
    part: { from: held, to: ends },
    isWanted: () => false,
  };
  for (const lane of await laneRanges(logFilesIn(disk, dir), range)) {
    for await (const _ of lane.blocks());
    demand(
      lane.gaps.every((gap) => gap.file),
      `a held part of the lane ${lane.lane} is gone`,
    );
  }
}

async function keptIds(files, index?) {
  const range = { start: -(2n ** 63n), end: 2n ** 63n, isWanted: () => true };
  const ids = [];
  for (const indexed of await laneRanges(files, range)) {
    const lane = index ? new LaneRange(files, range, indexed.lane, index) : indexed;
    for await (const records of lane.blocks()) {
      ids.push(...records.filter(({ channel }) => channel.kept).map(idOf));
    }
  }
  return ids;
}

/** The history has each acknowledged Record once or has counted it, and its index hides none. */
export async function checkHistory({ robot: { disk, dir }, model }, { sources }) {
  const files = logFilesIn(disk, dir);
  const ids = await keptIds(files);
  const withoutIndex = await keptIds(files, new LogIndex(disk, dir, files.blocks));
  demand(`${ids}` === `${withoutIndex}`, "the index hides some of the history");
  demand(new Set(ids).size === ids.length, "the history has a Record twice");
  const { removed: causes } = await savedHistory(disk, dir);
  const removed = Object.values(causes).reduce((sum, count) => sum + count, 0);
  const owed = model.records.filter(isOwed);
  const missing = owed.filter(({ id }) => id !== undefined && !ids.includes(id));
  demandWithin(`what the history lacks, with ${removed} removed,`, missing.length, 0, removed);
  const accepted = Object.values(sources).reduce((sum, source) => sum + source.accepted, 0);
  demandWithin("what the history has had", ids.length + removed, owed.length, Infinity);
  demandWithin("what the history has removed", removed, 0, accepted);
}

export async function checkAll(world, robot, server) {
  const { model, scenario, stores, uploads } = world;
  const evicts = (lane) => scenario.lanes[lane].when_full === "drop_oldest";
  // Under `block` only live Records may be lost.
  const mayLose = ({ lane, source }) => evicts(lane) || source === "sensor";
  for (const store of stores) {
    if (store.id === "central") {
      const path = [robot.destinations.uplink, server.destinations.central];
      checkStore(world, store, path, (record) => mayLose(record) || evicts("server"));
    } else checkStore(world, store, [robot.destinations[store.id]], mayLose);
  }
  checkRobot(world, robot);
  if (server) checkServer(robot, server);
  await uploads.robot?.check(model.records.filter(isOwed), demand);
  await uploads.server?.check(stores.at(-1).held, demand);
}
