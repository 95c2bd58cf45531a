from loadtest.paper import ablations, optima, storage, updates

for experiment in (updates, storage, ablations, optima):
    experiment.main()
