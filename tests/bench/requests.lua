-- For wrk: sends the requests in a file in turn, and ends as wrk.lua does. All have one size.
local requests, turn = {}, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for each in function() return file:read(tonumber(args[2])) end do
    requests[#requests + 1] = each
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary)
  local e = summary.errors
  print(string.format('{"requests": %d, "microseconds": %d, "errors": %d}', summary.requests,
                      summary.duration, e.connect + e.read + e.write + e.status + e.timeout))
end
