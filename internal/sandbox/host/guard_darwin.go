package host

func (*processGuard) watchStep() func() int64 { return func() int64 { return 0 } }
