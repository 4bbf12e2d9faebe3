-- wrk script: takes the keys in turn, and ends with one line of JSON.
-- Arguments: a file with a key and a path on each line, the method, the body, the name of a header to
-- make unique (or nothing), text that sets this run's values apart from those of other runs, and the
-- calls a second to keep to (or 0).
-- It has no response(): with one, wrk builds a table for every answer and becomes the limit.

local requests, position = {}, 0
local unique_line, sent = nil, 0

-- Gives each request the next free moment of an even schedule. wrk waits in whole milliseconds.
local function pacer(calls_per_second)
  local ffi = require("ffi")
  ffi.cdef("typedef struct { long s, ns; } moment; int clock_gettime(int, moment *);")
  local CLOCK_MONOTONIC, clock, due = 1, ffi.new("moment"), nil
  return function()
    ffi.C.clock_gettime(CLOCK_MONOTONIC, clock)
    local now = tonumber(clock.s) * 1e3 + tonumber(clock.ns) / 1e6
    due = (due or now) + 1e3 / calls_per_second
    return math.max(0, math.floor(due - now))
  end
end

function init(args)
  wrk.method = args[2]
  if args[3] ~= "" then wrk.body = args[3] end
  if args[4] ~= "" then unique_line = args[4] .. ": %08x-" .. args[5] .. "-%d\r\n" end
  if args[6] ~= "0" then delay = pacer(tonumber(args[6])) end
  for line in io.lines(args[1]) do
    local key, path = line:match("(%S+) (%S+)")
    wrk.headers["Authorization"] = "Bearer " .. key
    requests[#requests + 1] = wrk.format(nil, path)
  end
end

function request()
  position = position % #requests + 1
  local text = requests[position]
  if not unique_line then return text end
  sent = sent + 1
  -- The random start scatters the values over an index, as a client's UUIDs do.
  local line = unique_line:format(math.random(0, 0x7fffffff), sent)
  local first_line_end = text:find("\n", 1, true)
  return text:sub(1, first_line_end) .. line .. text:sub(first_line_end + 1)
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"calls":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,' ..
    '"errors":{"status":%d,"connect":%d,"read":%d,"write":%d,"timeout":%d}}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.status, errors.connect, errors.read, errors.write, errors.timeout))
end
