// What the server sends, as view.go and feed.go define it.

interface Update {
  version: string;
  context: string;
  problem?: string;
  forbidden?: boolean;
  view?: View;
}

interface View {
  now: string;
  namespace?: string;
  noPods?: boolean;
  hidden: string[];
  levels: string[];
  total: GPUCounts;
  models: { name: string; nodes: number; gpus: GPUCounts }[];
  nodes: GPUNode[];
  queues: Queue[];
  jobs: Job[];
}

interface GPUCounts {
  used: number;
  held: number;
  reserved: number;
  free: number;
  stranded: number;
  unavailable: number;
  unknown?: number;
}

interface GPUNode {
  name: string;
  path?: string[];
  model?: string;
  closed?: string[];
  gpus: GPUCounts;
  used?: Share[];
  held?: Share[];
  reserved?: Share[];
}

interface Share {
  job: string;
  queue?: string;
  gpus: number;
}

interface Queue {
  name: string;
  depth: number;
  used: number;
  pending: number;
  reserved: number;
  guaranteed: number | null;
  limit: number | null;
  gpuHours: number | null;
  paused: boolean;
  problem?: string;
}

interface Job {
  namespace: string;
  kind: string;
  name: string;
  queue?: string;
  user?: string;
  priority: number;
  state: string;
  status: string;
  place?: number;
  bound: number;
  waiting: number;
  gpus: number;
  waitingGPUs: number;
  waitingSince?: string;
  started?: string;
  ends?: string;
  expectedStart?: string;
  timeLimitSeconds?: number;
}

interface Answer {
  headline: string;
  steps: { topic: string; verdict: "ok" | "blocks" | "note"; text: string }[] | null;
  remedies?: string[];
  hidden?: string[];
}

// What the page keeps.

/** The choices that a link carries. Each is empty by default. */
type Choices = Record<"search" | "queue" | "show" | "span" | "job" | "node", string>;

type GPUState = "used" | "held" | "reserved" | "free" | "unusable" | "unknown";

/** One square of the map. */
interface Cell {
  state: GPUState;
  share?: Share;
}

/** All that a part of the page draws from. */
interface Scene {
  view: View;
  choices: Choices;
  /** The jobs that pass the filters, and their ids. The ids are null if there is no filter. */
  jobs: Job[];
  passing: Set<string> | null;
  /** The words that were searched for, in lower case. */
  words: string[];
  colourOf(queue: string | undefined): string;
}

interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Where the map has its nodes, in the order of the view, and its domains. */
interface MapLayout {
  /** The distance between squares, and how many a node has at most. */
  pitch: number;
  columns: number;
  height: number;
  nodes: Box[];
  panels: Box[];
  labels: (Box & { text: string; major: boolean })[];
}
