// The admin API's documents, as far as the dashboard reads them. /api/openapi.json has them whole.

export type Access = "full" | "read_only";

export interface Pass {
  pass: string;
  access: Access;
}

export interface Status {
  events: number;
  pending: number;
  dead: number;
  quarantined: number;
  intake_problem: string | null;
  disk_free_bytes: number | null;
  disk_reserve_bytes: number | null;
  file_bytes: number;
  live_bytes: number | null;
  records_since: string | null;
  oldest_pending: string | null;
  version: string;
  started_at: string;
  not_listening: Gap[];
  databases: { name: string; up: boolean; down_since: string | null; reason: string | null }[];
  sources: { name: string; provider: string }[];
  handlers: HandlerStatus[];
  /** Empty unless the inbox is shared. */
  nodes: NodeStatus[];
}

export interface NodeStatus {
  name: string;
  role: "both" | "receive" | "process";
  version: string;
  config: string;
  config_differs: boolean;
  started_at: string;
  seen_at: string;
  alive: boolean;
  leads: boolean;
  this: boolean;
}

export interface Gap {
  from: string;
  to: string;
  cause: "stopped" | "crashed" | "unknown";
}

export interface HandlerStatus {
  name: string;
  source: string | null;
  version: string | null;
  paused: boolean;
  pending: number;
  dead: number;
  oldest_pending: string | null;
  waiting_for: string[];
  refused: string | null;
}

export interface Handler {
  name: string;
  previous: string | null;
  versions: { version: string; at: string; origin: "config" | "command" | "rollback" }[];
}

export interface Pulse {
  now: string;
  points: Point[];
}

export interface Point {
  at: string;
  seconds: number;
  received: number;
  finished: number;
  failed: number;
  median_ms: number | null;
  p99_ms: number | null;
  pending: number;
}

export interface Rejection {
  at: string;
  source: string | null;
  status: number;
  reason: string;
  detail: string;
  peer: string | null;
  path: string | null;
  ids: string[];
}

export interface Answer {
  id: string;
  answer: string;
  events: StoredEvent[];
  refusals: Rejection[];
  records_since: string | null;
  not_listening: Gap[];
}

export interface StoredEvent {
  source: string;
  id: string;
  type: string;
  state: string;
  answer: string;
  summary: string;
  reason: string | null;
  seq: number;
  received_at: string;
  ordering_key: string | null;
  swept: boolean;
  gone_at: string | null;
  request: number;
  duplicates: number;
  last_duplicate_at: string | null;
  clashes: { received_at: string; request: number }[];
  deliveries: Delivery[];
  headers?: [string, string][];
}

export interface Delivery {
  handler: string;
  state: string;
  cause: string | null;
  next_attempt_at: string | null;
  waiting_for: string[];
  attempts: Attempt[];
}

export interface Attempt {
  number: number;
  at: string;
  micros: number;
  version: string;
  outcome: "done" | "already_applied" | "skipped" | "failed" | "rejected";
  detail: string;
}

export interface Found {
  events: StoredEvent[];
  left: number;
  reached: string | null;
}

export interface Cause {
  cause: string;
  handler: string;
  count: number;
  reason: string;
  first_at: string;
  last_at: string;
  example: string;
}

/** What each route answers to a GET. */
export interface Routes {
  status: Status;
  pulse: Pulse;
  rejections: Rejection[];
  answer: Answer;
  events: StoredEvent[];
  dead: { causes: Cause[]; more: number };
  handlers: Handler[];
}
