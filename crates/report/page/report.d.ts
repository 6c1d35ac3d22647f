/** The JSON in `#report`. Every string in it may be hostile. */
interface Report {
  version: string;
  session: string;
  workspace: string;
  model: string | null;
  /** The first prompt, or the map's task. It may be long. */
  task: string;
  /** The Unix time at which the session began. */
  began_ms: number;
  /** The Unix time at which the report was written. */
  written_ms: number;
  /** The working time. Every other time below is on this axis, from 0. */
  duration_ms: number;
  state: "running" | "passed" | "failed" | "unfinished";
  /** A sentence such as "47 of 50 items passed". */
  headline: string;
  /** The main agent's last answer or error. It is null for a map. */
  answer: string | null;
  /** This is set if the session is for a workflow. The result is empty until there is one. */
  script: { result: string; error: string | null } | null;
  /** The phases of each workflow, in order. */
  phases: WorkflowPhase[];
  /** The counts of the items and sub-agents. The total may be 0. */
  counts: { total: number; passed: number; failed: number; open: number; unchanged: number };
  usage: {
    input_tokens: number;
    cached_tokens: number;
    output_tokens: number;
    /** The cost is null if a price is unknown. The page then shows tokens. */
    cost_usd: number | null;
    unconfirmed_usd: number;
  };
  budget: { usd: number | null; tokens: number | null };
  /** The changes are null if they were not recorded. */
  changes: { files: number; added: number; removed: number; may_be_more: boolean } | null;
  /** What needs the user. */
  attention: {
    text: string;
    command: string | null;
    filter: "failed" | "open" | "unchanged" | null;
  }[];
  /** The failures by cause, largest first. The numbers are indexes into `rows`. */
  causes: { label: string; rows: number[] }[];
  /** The cumulative spending, in at most 500 points. */
  spending: [time_ms: number, usd: number | null, tokens: number][];
  notices: string[];
  /** Failures come first. There may be 100,000 rows. */
  rows: Row[];
}

interface WorkflowPhase {
  /** The same as the `map` of its rows. */
  map: string | null;
  title: string;
  total: number;
  passed: number;
  failed: number;
  reused?: number;
}

interface Row {
  /** An id such as "main" or "a3". It is null for an item that has not begun. */
  id: string | null;
  name: string;
  kind: "main" | "agent" | "map" | "workflow" | "item";
  /** The item's map, if the session has more than that one map. */
  map: string | null;
  /** This is set if the item is a workflow's call. A dropped one is not in the counts. */
  call?: { phase: string | null; reused: boolean; dropped: boolean; merges: boolean };
  /** The workers that its commands have run on, in order, if any have. */
  workers?: string[];
  /**
   * One of completed, wrapped_up, check_failed, conflict, error, aborted, stopped, running,
   * queued, held, interrupted, reverted and dropped.
   */
  status: string;
  group: "failed" | "open" | "passed" | "stopped";
  /** One line: the cause if it failed, or else the start of its answer. */
  summary: string;
  turns: number;
  tries: number;
  cost_usd: number | null;
  tokens: number;
  duration_ms: number;
  /** An empty list means "no change", and null "not tracked". A binary file has null counts. */
  files: { path: string; added: number | null; removed: number | null }[] | null;
  /** 0 is queued, 1 working, 2 waiting for the provider and 3 checking. 2 and 3 lie on a 1. */
  spans: [phase: 0 | 1 | 2 | 3, start_ms: number, end_ms: number][];
}

/** One line of JSON in `#details`. The lines are in the order of `Report.rows`. */
interface Detail {
  answer: string;
  error: string | null;
  /** A sentence on where its changes are. */
  changes: string | null;
  /** Unified diffs, one after another. A file can come twice, and the end can be cut. */
  patch: string;
  is_patch_cut: boolean;
  /** The oldest check comes first. A failure is like "exited with 1". */
  checks: { command: string; failure: string | null; output: string; duration_ms: number }[];
  /** The transcript is null if it was left out. */
  transcript:
    | {
        role: "user" | "assistant" | "call" | "result" | "note";
        /** A call's text is its arguments, one `name: value` a line. */
        text: string;
        tool?: string;
        failed?: boolean;
      }[]
    | null;
  /** The commands that retry or revert it. */
  commands: { label: string; command: string }[];
}
