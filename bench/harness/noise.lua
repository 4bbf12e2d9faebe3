-- wrk script: repeats one request until a file appears, waits for the answers that are still due, and
-- ends with one line of JSON that counts the answers by status.
-- Arguments: that file, the connections, the method, the body, text that sets this run's idempotency
-- keys apart from those of other runs (or nothing, to add no key), and the successes to stop at (or 0).

local ffi = require("ffi")
ffi.cdef("int access(const char *, int);")

local FOR_EVER_MS = 3600 * 1000
local stop_file, busy, text, key_line, successes_left
local sent, statuses = 0, {}

function init(args)
  stop_file, busy, wrk.method = args[1], tonumber(args[2]), args[3]
  if args[4] ~= "" then wrk.body = args[4] end
  if args[5] ~= "" then key_line = "Idempotency-Key: %08x-" .. args[5] .. "-%d\r\n" end
  successes_left = args[6] == "0" and math.huge or tonumber(args[6])
  text = wrk.format()
end

function request()
  if not key_line then return text end
  sent = sent + 1
  local line = key_line:format(math.random(0, 0x7fffffff), sent)
  local first_line_end = text:find("\n", 1, true)
  return text:sub(1, first_line_end) .. line .. text:sub(first_line_end + 1)
end

function response(status)
  statuses[status] = (statuses[status] or 0) + 1
  if status < 400 then successes_left = successes_left - 1 end
end

-- wrk's own ending hangs up, which would lose delayed answers and leave their work running.
function delay()
  if successes_left > 0 and ffi.C.access(stop_file, 0) ~= 0 then return 0 end
  busy = busy - 1
  if busy > 0 then return FOR_EVER_MS end
  local counts = {}
  for status, count in pairs(statuses) do counts[#counts + 1] = ('"%d":%d'):format(status, count) end
  print("\n{" .. table.concat(counts, ",") .. "}")
  os.exit(0)
end
