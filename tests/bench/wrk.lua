-- For wrk: posts the first argument, with the second as its token if given, and ends with a line of JSON.
function init(args)
  if args[1] then
    wrk.method, wrk.body = "POST", args[1]
  end
  if args[2] then
    wrk.headers["Authorization"] = "Bearer " .. args[2]
  end
end

function done(summary)
  local e = summary.errors
  print(string.format('{"requests": %d, "microseconds": %d, "errors": %d}', summary.requests,
                      summary.duration, e.connect + e.read + e.write + e.status + e.timeout))
end
