-- wrk script: takes the keys in turn, and ends with one line of JSON.
-- Arguments: a file with a key on each line, the method, the body, the name of a header to make
-- unique (or nothing), and text that sets this run's values apart from those of other runs.
-- It has no response(): with one, wrk builds a table for every answer and becomes the limit.

local requests, position = {}, 0
local unique_line, sent = nil, 0

function init(args)
  wrk.method = args[2]
  if args[3] ~= "" then wrk.body = args[3] end
  if args[4] ~= "" then unique_line = args[4] .. ": %08x-" .. args[5] .. "-%d\r\n" end
  for key in io.lines(args[1]) do
    wrk.headers["Authorization"] = "Bearer " .. key
    requests[#requests + 1] = wrk.format()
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
