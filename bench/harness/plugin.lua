-- nginx access handler: checks the key's balance, then decrements it and logs the call.

local redis = require("nginx.redis"):new()
assert(redis:connect(ngx.var.redis_host, tonumber(ngx.var.redis_port), { pool_size = 256 }))

local key = (ngx.var.http_authorization or ""):sub(#"Bearer " + 1)
local balance = tonumber((assert(redis:get(key))))
if not balance then return ngx.exit(401) end
if balance < 1 then return ngx.exit(402) end

redis:init_pipeline()
redis:decrby(key, 1)
redis:xadd("usage", "*", "key", key, "method", ngx.req.get_method(), "path", ngx.var.uri, "charged", 1)
local answers = assert(redis:commit_pipeline())
redis:set_keepalive()
ngx.header["X-Credits-Remaining"] = answers[1]
