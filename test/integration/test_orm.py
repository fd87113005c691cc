"""Django migrates a managed table, and then reads and writes it."""

import django
from django.conf import settings
from django.db import connection, migrations, models
from django.db.migrations.state import ProjectState
from remedies import faults

from harness.server import HOST, SUPERUSER


def migrate(state, *operations):
    migration = migrations.Migration("step", "shop")
    migration.operations = operations
    with connection.schema_editor() as editor:
        return migration.apply(state, editor)


def test_django(db):
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": db.name}
    database.update(HOST=HOST, PORT=db.coordinator_server.port, USER=SUPERUSER)
    settings.configure(DATABASES={"default": database}, USE_TZ=True)
    django.setup()
    key = ("id", models.BigAutoField(primary_key=True))
    state = migrate(
        ProjectState(),
        migrations.CreateModel("Store", [key, ("name", models.TextField())]),
        migrations.CreateModel(
            "Sale",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("store", models.ForeignKey("shop.Store", models.CASCADE)),
                ("code", models.CharField(max_length=5, db_index=True)),
                ("old", models.IntegerField(null=True)),
            ],
        ),
    )
    db.coordinator.execute(
        """INSERT INTO shop_store (name) VALUES ('north'), ('south');
        INSERT INTO shop_sale (store_id, code)
            SELECT i % 2 + 1, i FROM generate_series(1, 200) i"""
    )
    db.coordinator.execute(
        """SELECT join_opt.replicate_table('shop_store');
        SELECT join_opt.distribute_table('shop_sale', 'id')"""
    )

    positive = models.CheckConstraint(check=models.Q(number__gt=0), name="positive")
    state = migrate(
        state,
        migrations.AddField("Sale", "paid", models.BooleanField(default=False)),
        migrations.AddField(
            "Sale",
            "origin",
            models.ForeignKey(
                "shop.Store", models.SET_NULL, null=True, related_name="+"
            ),
        ),
        migrations.AlterField("Sale", "code", models.IntegerField(db_index=True)),
        migrations.RenameField("Sale", "code", "number"),
        migrations.AddIndex(
            "Sale", models.Index(fields=["paid", "-number"], name="paid")
        ),
        migrations.AddConstraint("Sale", positive),
        migrations.AlterUniqueTogether("Sale", {("id", "number")}),
        migrations.AddField("Store", "open", models.BooleanField(default=True)),
    )
    state = migrate(
        state,
        migrations.AlterField("Sale", "old", models.IntegerField(default=3)),
        migrations.AlterUniqueTogether("Sale", set()),
        migrations.RemoveField("Sale", "origin"),
        migrations.RenameModel("Sale", "Order"),
    )

    store, order = (state.apps.get_model("shop", name) for name in ("Store", "Order"))
    west = store.objects.create(name="west")
    assert order.objects.create(store=west, number=7).id == 201
    order.objects.bulk_create(order(store=west, number=n) for n in range(1, 31))
    assert (
        order.objects.filter(store__name="north", number__lte=10).update(paid=True) == 5
    )
    totals = order.objects.values_list("store__name").annotate(models.Sum("old"))
    assert sorted(totals) == [("north", 300), ("south", 300), ("west", 93)]
    assert order.objects.annotate(n=models.Count("store")).get(id=201).n == 1
    assert west.delete()[0] == 32
    with connection.cursor() as cursor:
        assert (
            connection.introspection.get_primary_key_column(cursor, "shop_order")
            == "id"
        )
    connection.close()
    assert faults(db, check_rows=True) == []
