-- Takes one call from a GCRA limit if it fits, and returns what was owed before.
-- Lua's numbers are doubles, so a time is whole microseconds plus parts of 1/requests of one. Both stay exact.
local requests, period = tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function save(micros, parts)
  local refilled_at = string.format('%.0f %.0f', now + micros, parts)
  redis.call('SET', KEYS[1], refilled_at, 'PX', string.format('%.0f', math.floor(micros / 1000) + 2))
end

local owed, owed_parts = 0, 0
local at, at_parts = string.match(redis.call('GET', KEYS[1]) or '', '^(%d+) (%d+)$')
if at and tonumber(at) >= now then
  owed, owed_parts = at - now, tonumber(at_parts)
end
-- The clock was set back. Nobody owes more than a whole burst.
if owed > period then
  owed, owed_parts = period, 0
  save(owed, owed_parts)
end

local micros, parts = owed + tonumber(ARGV[3]), owed_parts + tonumber(ARGV[4])
if parts >= requests then
  micros, parts = micros + 1, parts - requests
end
if micros < period or (micros == period and parts == 0) then
  save(micros, parts)
end
return {owed, owed_parts}
