-- wrk script: takes the keys in turn, and ends with one line of JSON.
-- Arguments: a file with a key on each line, the method, the body.
-- It has no response(): with one, wrk builds a table for every answer and becomes the limit.

local requests, position = {}, 0

function init(args)
  wrk.method = args[2]
  if args[3] ~= "" then wrk.body = args[3] end
  for key in io.lines(args[1]) do
    wrk.headers["Authorization"] = "Bearer " .. key
    requests[#requests + 1] = wrk.format()
  end
end

function request()
  position = position % #requests + 1
  return requests[position]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"calls":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,' ..
    '"errors":{"status":%d,"connect":%d,"read":%d,"write":%d,"timeout":%d}}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.status, errors.connect, errors.read, errors.write, errors.timeout))
end
