// Talking to the server, and the page's own address.

/** What the server refused, with its `status` and the rest of its answer. No answer has status 0. */
class Refusal extends Error {}

async function api(method, path, body) {
  const sent = body === undefined || body instanceof File ? body : JSON.stringify(body);
  let status = 0;
  let answer = { error: "There is no word from the app. Is `upswing app` still running?" };
  try {
    const response = await fetch(path, { method, body: sent });
    status = response.status;
    answer = await response.json();
  } catch {
    if (status) answer = { error: "The app has met an error, which it has printed." };
    throw Object.assign(new Refusal(answer.error), { status });
  }
  if (status >= 400) throw Object.assign(new Refusal(answer.error), answer, { status });
  return answer;
}

/** Runs some work. What the server refuses becomes the `error` of a state, and is not thrown. */
async function attempt(state, work) {
  try {
    await work();
    state.error = null;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    state.error = error;
  }
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A function that runs some work one call at a time. Of the calls that wait, only the last is made. */
function latestOnly(work) {
  let isRunning = false;
  let waiting = null;
  return async (...inputs) => {
    waiting = inputs;
    if (isRunning) return;
    isRunning = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await work(...next);
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Runs some work now and then again and again, for as long as the component is on the page. */
function keepDoing(work) {
  const once = latestOnly(work);
  const timer = setInterval(once, 1000);
  Vue.onUnmounted(() => clearInterval(timer));
  once();
}

const address = new URLSearchParams(location.search);
/** The open campaign or study. Opening another loads the page anew. */
const opened = address.get("campaign") ?? address.get("study");
const isCampaign = address.has("campaign");
const addressOf = (query) => `/?${new URLSearchParams(query)}`;
const inPath = (name) => name.split("/").map(encodeURIComponent).join("/");
const campaignPath = (part = "") => `/api/campaigns/${inPath(opened)}${part}`;

const errorNotice = ({ error }) => error && h("p.notice.bad", { role: "alert" }, error.message);
