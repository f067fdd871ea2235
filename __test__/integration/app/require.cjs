require('./job.cjs')(require('schemawire'), require('schemawire/testing'))
